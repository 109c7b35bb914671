#include "cgroup/flush.hpp"

namespace cgwarden::cgroup {

void flush_cpu_statistics(const Mounts& mounts, const std::string& path) {
    if (mounts.is_v2()) static_cast<void>(read_path(mounts.tree + path + "/cpu.stat"));
}

void flush_memory_statistics(const Mounts& mounts, const std::string& path) {
    static_cast<void>(read_path(mounts.tree + path + "/memory.stat"));
}

}  // namespace cgwarden::cgroup
