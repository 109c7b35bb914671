// Preemption for CPU: the streak, the holds, and their release.
#pragma once

#include "policy/history.hpp"
#include "policy/settings.hpp"

namespace cgwarden::policy {

/// What a throttled container always keeps, so that it makes progress.
inline constexpr double throttle_floor_cores = 0.05;

[[nodiscard]] bool is_cpu_overrun(const Node& node, const Settings& settings, const Load& load);

/// Advances the streak, so call it for samples only.
void plan_cpu(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan);

}  // namespace cgwarden::policy
