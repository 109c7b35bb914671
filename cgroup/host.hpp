// The host as a whole, from /proc.
#pragma once

#include "cgroup/parse.hpp"

namespace cgwarden::cgroup {

/// What the kernel can give back beyond what it calls available.
struct Returnable {
    std::int64_t bytes = 0;
    std::int64_t per_cpu_bytes = 0;  ///< The part of that which is free already.
};

class Host {
public:
    explicit Host(std::string proc_root);

    /// One system call (a few with ZFS), however many containers there are.
    const HostMemory& read_memory();
    /// As last read.
    [[nodiscard]] const HostMemory& memory() const { return memory_; }
    /// Dear on a host with many cores.
    [[nodiscard]] std::optional<Returnable> read_returnable() const;
    [[nodiscard]] std::optional<CpuTimes> read_cpu_times() const;
    [[nodiscard]] Count read_oom_kills() const;
    [[nodiscard]] static double online_cores();

    /// When the oldest of the processes started, in Unix milliseconds.
    [[nodiscard]] Count started_unix_ms(const std::vector<pid_t>& pids) const;

private:
    std::string proc_root_;
    Fd meminfo_;
    Fd stat_;
    bool has_zfs_;
    HostMemory memory_;
};

}  // namespace cgwarden::cgroup
