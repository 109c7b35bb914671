// Preemption for fairness: only for demands that the rounds will satisfy, and with a warning before the end.
#pragma once

#include "policy/history.hpp"
#include "policy/settings.hpp"

namespace cgwarden::policy {

void plan_fairness(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan);

/// Whether any queue has a waiting demand that will get its room.
[[nodiscard]] bool fairness_serves_anybody(const Snapshot& snapshot, const Settings& settings, const History& history);

}  // namespace cgwarden::policy
