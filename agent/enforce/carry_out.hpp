// From one of the engine's actions to the kernel.
#pragma once

#include "agent/enforce/changes.hpp"
#include "cgroup/members.hpp"
#include "cgroup/reader.hpp"
#include "policy/history.hpp"

namespace cgwarden {

/// Sends the signal of a `terminate` or a `kill`, and does nothing else first.
[[nodiscard]] cgroup::Signalled send_signal(policy::Verb verb, const cgroup::Reader& container, Changes& changes);

/// After that signal: clears whatever would hold up the exit, and says why in the journal of the victim's unit.
void see_victim_out(const policy::Action& action, const cgroup::Reader& container, Changes& changes);

/// For all that changes a container and sends no signal.
void adjust(const policy::Action& action, const cgroup::Reader& container, Changes& changes, const Done& done);

/// Makes and undoes the changes that follow from who a container is, and answers what others have written to it.
void follow_profile(const policy::Profile& profile, bool is_ending, const cgroup::Reader& container, Changes& changes);

[[nodiscard]] bool is_still_held(bool frozen, const cgroup::Reader& container, Changes& changes);

/// Undoes every throttle and freeze.
void lift_holds(const cgroup::Reader& container, Changes& changes);

/// For a container that has gone.
void undo_all_on(const cgroup::Reader& container, Changes& changes);

}  // namespace cgwarden
