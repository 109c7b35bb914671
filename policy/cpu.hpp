// Preemption for CPU: the streak, the holds, and their release.
#pragma once

#include "policy/history.hpp"
#include "policy/settings.hpp"

namespace cgwarden::policy {

/// What a throttled container keeps, so that it makes progress, unless there are more of them than cores.
inline constexpr double throttle_floor_cores = 0.05;
/// The kernel allows no less.
inline constexpr double least_quota_cores = 0.01;

[[nodiscard]] bool is_cpu_overrun(const Node& node, const Settings& settings, const Load& load);

/// Takes a sample into the held containers' average use. Comes before measuring the load.
void follow_holds(const Snapshot& snapshot, History& history);

/// For a `throttle`, a `freeze` or a `release`. One that failed leaves the container as it was.
void note_hold_outcome(const Action& action, bool succeeded, History& history);

/// Advances the streak, so call it for samples only.
void plan_cpu(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan);

}  // namespace cgwarden::policy
