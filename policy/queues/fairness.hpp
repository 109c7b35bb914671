// One round of preemption for fairness: between queues, inside them, and the warning before the end.
#pragma once

#include "policy/queues/usage.hpp"

namespace cgwarden::policy {

void plan_fairness(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan);

/// All that a leaf would give to other queues over any number of rounds.
[[nodiscard]] std::int64_t yieldable_bytes(std::size_t leaf, const QueueUsages& usages, const Snapshot& snapshot,
                                           const Settings& settings, const History& history);

}  // namespace cgwarden::policy
