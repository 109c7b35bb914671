// A victim's way out: SIGTERM, the kill, and the credit that it gets while it dies.
#pragma once

#include "policy/history.hpp"
#include "policy/settings.hpp"

namespace cgwarden::policy {

/// How long a killed container may take to free its memory before others are considered.
inline constexpr std::int64_t dying_bound_ms = 10'000;

/// Adds a `terminate` to the plan and returns it, for the caller to add its figures.
Action& begin_ending(const Container& victim, Reason reason, const Snapshot& snapshot, const Settings& settings,
                     History& history, Plan& plan);

/// Notes which victims have gone, and forgets what no longer matters. Comes before measuring the load.
void follow_endings(const Snapshot& snapshot, const Settings& settings, History& history);

/// Kills the victims whose grace is over or who have eaten half of the headroom. Spares those who have become
/// guaranteed meanwhile.
void escalate_endings(const Snapshot& snapshot, History& history, Plan& plan);

/// Whether the container is on its way out and can still be expected to go.
[[nodiscard]] bool is_credited(const Container& container, const Snapshot& snapshot, const History& history);

/// The memory that dying victims are about to give back, on each gauge.
[[nodiscard]] Levels dying_credit_bytes(const Snapshot& snapshot, const History& history, const Load& load);

}  // namespace cgwarden::policy
