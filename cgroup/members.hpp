// The processes in a cgroup and below it: listing them and ending them.
#pragma once

#include "cgroup/mounts.hpp"
#include "cgroup/patterns.hpp"

namespace cgwarden::cgroup {

/// Sorted. Empty, as opposed to an empty list, if the group could not be read.
[[nodiscard]] std::optional<std::vector<pid_t>> list_members(const Address& group);

/// Empty if it cannot be told.
[[nodiscard]] std::optional<bool> is_populated(const Fd& directory, Version version);

struct Signalled {
    std::error_code error;  ///< A group that has gone is no error.
    std::vector<pid_t> pids;
};

/// SIGTERM, and SIGCONT so that stopped processes hear it. Never reaches a recycled pid, this process, or Slurm's step
/// daemon.
[[nodiscard]] Signalled terminate_members(const Address& group, Runtime runtime);

/// SIGKILL for the same, however fast they fork. Where that takes a freeze, `freezing` is told before and after.
[[nodiscard]] Signalled kill_members(const Address& group, Runtime runtime, const std::function<void(bool)>& freezing);

}  // namespace cgwarden::cgroup
