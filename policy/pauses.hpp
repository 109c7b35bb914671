// A pause for memory: who may have one, how long it may last, and how it ends.
#pragma once

#include "policy/history.hpp"
#include "policy/settings.hpp"

namespace cgwarden::policy {

[[nodiscard]] bool may_be_paused(const Container& job, const Settings& settings, const History& history);

/// The pauses that it has not yet made up for by running as long, the present one included.
[[nodiscard]] std::int64_t waited_ms(Instance instance, const History& history);

/// Adds a `pause` to the plan and returns it, for the caller to add its figures.
Action& begin_pause(const Container& job, History& history, Plan& plan);

/// Adds a `release`.
void resume(const Container& job, std::string why, History& history, Plan& plan);

/// Ends a pause in the books alone, if there is one.
void close_pause(Instance instance, History& history);

/// Resumes the jobs that may not stay paused, whatever the room.
void end_lapsed_pauses(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan);

/// Asks for the looks that paused jobs need.
void watch_pauses(const History& history, Alert& alert);

/// For a `pause`, or any `release` that thaws.
void note_pause_outcome(const Action& action, bool succeeded, History& history);

}  // namespace cgwarden::policy
