// The processes in a cgroup and below it: listing them and ending them.
#pragma once

#include "cgroup/mounts.hpp"
#include "cgroup/patterns.hpp"

namespace cgwarden::cgroup {

/// Sorted. Empty, as opposed to an empty list, if the group could not be read.
[[nodiscard]] std::optional<std::vector<pid_t>> list_members(const Address& group);

/// Those of a frozen group. On v1 a process that joins it stops there, and may never get to the other hierarchies.
[[nodiscard]] std::optional<std::vector<pid_t>> list_frozen(const Address& group);

[[nodiscard]] std::vector<pid_t> list_threads(const Address& group);

/// Empty if it cannot be told.
[[nodiscard]] std::optional<bool> is_populated(const Fd& directory, Version version);

struct Signalled {
    std::error_code error;  ///< A group that has gone is no error.
    std::vector<pid_t> pids;
};

/// Gets a member's pid and its pidfd.
using Visit = std::function<std::error_code(pid_t, const Fd& process)>;

/// Never reaches a recycled pid, and refuses a group that holds this process.
[[nodiscard]] Signalled visit_members(const Address& group, const Visit& visit);
std::error_code signal_process(const Fd& process, int signal);

/// SIGTERM, and SIGCONT so that stopped processes hear it, for all but Slurm's step daemon. In a systemd service, a
/// process that SIGTERM would end on the spot gets SIGKILL, which makes the unit fail.
[[nodiscard]] Signalled terminate_members(const Address& group, Runtime runtime);

/// Frees the private memory of members that have a fatal signal, whether or not they get to run. Takes as long as
/// their exit would.
void release_memory_of_dying(const Address& group);

/// SIGKILL for the same, however fast they fork. Where that takes a freeze, `freezing` is told before and after.
[[nodiscard]] Signalled kill_members(const Address& group, Runtime runtime, const std::function<void(bool)>& freezing);

}  // namespace cgwarden::cgroup
