// From one of the policy's actions to the kernel.
#pragma once

#include "agent/enforce/changes.hpp"
#include "cgroup/members.hpp"
#include "cgroup/reader.hpp"
#include "policy/plan.hpp"

namespace cgwarden {

/// Sends the signal of a `terminate` or a `kill`, and does nothing else first.
[[nodiscard]] cgroup::Signalled send_signal(policy::Verb verb, const cgroup::Reader& container, Changes& changes);

/// After that signal: clears whatever would hold up the exit, and says why in the journal of the victim's unit.
void see_victim_out(const policy::Action& action, const std::vector<cgroup::Address>& homes, Changes& changes);

/// Undoes every change, for a container that has gone.
void undo_all_on(const std::vector<cgroup::Address>& homes, Changes& changes);

/// For `set_weight`, `throttle`, `freeze` and `release`.
void adjust_cpu(const policy::Action& action, const std::vector<cgroup::Address>& homes, Changes& changes,
                const Done& done);

/// What the container is once the action has been carried out.
[[nodiscard]] std::optional<policy::State> state_after(const policy::Action& action);

}  // namespace cgwarden
