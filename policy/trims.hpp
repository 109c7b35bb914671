// Keeps batch work's page cache small where the kernel does not honour `memory.low`.
//
// Under MGLRU that knob only puts a cgroup at the back of the queue, so a scan wears a service's cache away. With the
// batch work's cache kept small, memory stays free, and the kernel has no cause to reclaim at all.
#pragma once

#include "policy/history.hpp"

namespace cgwarden::policy {

/// For samples, after `plan_cache`.
void plan_trims(const Snapshot& snapshot, History& history, Plan& plan);

}  // namespace cgwarden::policy
