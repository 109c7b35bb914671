// Brings a whole subtree's statistics up to date in one step.
//
// Reading a cgroup's statistics makes the kernel walk the list of its siblings that have pending updates, so
// reading them all is quadratic. Reading their parent first empties that list in linear time.
#pragma once

#include "cgroup/mounts.hpp"

namespace cgwarden::cgroup {

/// Does nothing on v1, whose CPU time needs no flush.
void flush_cpu_statistics(const Mounts& mounts, const std::string& path);
void flush_memory_statistics(const Mounts& mounts, const std::string& path);

}  // namespace cgwarden::cgroup
