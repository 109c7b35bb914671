// The host as a whole, from /proc.
#pragma once

#include "cgroup/parse.hpp"

namespace cgwarden::cgroup {

class Host {
public:
    explicit Host(std::string proc_root);

    /// One system call (a few with ZFS), however many containers there are.
    [[nodiscard]] HostMemory read_memory() const;
    [[nodiscard]] Count read_oom_kills() const;
    [[nodiscard]] static double online_cores();

    /// When the oldest of the processes started, in Unix milliseconds.
    [[nodiscard]] Count started_unix_ms(const std::vector<pid_t>& pids) const;

private:
    std::string proc_root_;
    Fd meminfo_;
    bool has_zfs_;
};

}  // namespace cgwarden::cgroup
