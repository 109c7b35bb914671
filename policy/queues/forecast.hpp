// Plays the rounds of fairness ahead, so that nobody is ended for a demand that would be refused anyway.
#pragma once

#include "policy/history.hpp"
#include "policy/settings.hpp"

namespace cgwarden::policy {

/// The booked demands, less the queues' waiting ones that the rounds would not satisfy before their callers give
/// up.
[[nodiscard]] std::vector<Demand> demands_worth_serving(const Snapshot& snapshot, const Settings& settings,
                                                        const History& history);

}  // namespace cgwarden::policy
