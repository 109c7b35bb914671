// Preemption for memory.
#pragma once

#include "policy/settings.hpp"
#include "policy/victims.hpp"

namespace cgwarden::policy {

/// Whom `plan_memory` would end now, so that the caller can read them afresh first.
[[nodiscard]] Candidates memory_victims(const Snapshot& snapshot, const History& history, const Load& load);

void plan_memory(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan);

/// The use on each gauge at which the decision could change; empty if no growth could change it.
[[nodiscard]] std::optional<Levels> levels_to_watch(const Snapshot& snapshot, const History& history, const Load& load);

}  // namespace cgwarden::policy
