// A victim's way out: SIGTERM, the kill, and the credit that it gets while it dies.
#pragma once

#include "policy/history.hpp"
#include "policy/settings.hpp"

namespace cgwarden::policy {

/// A killed container needs about this long to be gone.
inline constexpr std::int64_t exit_takes_ms = 1'000;

/// How long a killed container may take to free its memory, and the gauges to show it, before others are considered.
inline constexpr std::int64_t dying_bound_ms = 10'000;

/// From SIGTERM until a victim that ignores it has gone.
[[nodiscard]] std::int64_t ending_takes_ms(const Settings& settings, const Profile& victim = {});

/// Adds a `terminate` to the plan and returns it, for the caller to add its figures.
Action& begin_ending(const Container& victim, Reason reason, const Snapshot& snapshot, const Settings& settings,
                     History& history, Plan& plan);

/// Adds a `kill` for a container that has had its `terminate`.
void kill_victim(const Container& victim, const Snapshot& snapshot, History& history, Plan& plan);

/// Notes which victims have gone or are stuck, and forgets what no longer matters. Comes before measuring the load.
void follow_endings(const Snapshot& snapshot, const Settings& settings, History& history);

/// A SIGTERM that failed leaves nothing to wait for, and a kill that failed frees nothing.
void note_signal_outcome(const Action& action, bool succeeded, History& history);

/// Whether its grace is over, by the clock or because half of the headroom is gone; or its kill is to be repeated.
[[nodiscard]] bool is_due(const Ending& ending, const Snapshot& snapshot, const Load& load);

/// Whether the container is on its way out and can still be expected to go.
[[nodiscard]] bool is_credited(const Container& container, const History& history);

/// The memory that a container gives back on a gauge that holds it, if it is dying or about to be ended.
[[nodiscard]] std::int64_t credit_bytes(const Container& victim, std::size_t gauge, const History& history,
                                        const Load& load);

/// What all who are dying give back, on each gauge.
[[nodiscard]] std::vector<std::int64_t> dying_credit_bytes(const Snapshot& snapshot, const History& history,
                                                           const Load& load);

}  // namespace cgwarden::policy
