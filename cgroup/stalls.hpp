// What a cgroup has waited for: the kernel's pressure files, and what stands in for them.
#pragma once

#include "cgroup/mounts.hpp"

#include <map>

namespace cgwarden::cgroup {

/// Since the cgroup was made. All are empty without pressure files.
struct Stalls {
    Count cpu_us;  ///< While none of its own tasks was on the core, where the kernel tells that.
    Count memory_us;
    Count io_us;
};

[[nodiscard]] Stalls read_stalls(const Address& group);

/// Empty where the group's traffic is not counted.
[[nodiscard]] std::optional<std::vector<DeviceIo>> read_device_io(Directories& group, Version version);

/// A spread of the group's threads, and how many each stands for.
struct Threads {
    std::vector<pid_t> probes;
    std::int64_t stride = 1;
};
[[nodiscard]] Threads probe_threads(const Address& group, std::size_t most_probes);

/// How long each has waited for a core since it started. Works on any cgroup version.
[[nodiscard]] std::map<pid_t, std::int64_t> read_core_waits_ns(const Threads& threads, const std::string& proc_root);

/// Where any of them may run, by cpuset or affinity, such as "0-3,8". Empty for all of the host's cores.
[[nodiscard]] std::string read_cpus(const Threads& threads);

/// Raises EPOLLPRI when the group stalls on disks for a twentieth of half a second. Invalid if the kernel refuses.
[[nodiscard]] Fd open_io_stall_trigger(const Address& group);

}  // namespace cgwarden::cgroup
