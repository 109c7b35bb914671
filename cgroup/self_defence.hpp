// Keeps the agent able to act when the node has no memory or CPU to spare.
#pragma once

#include <functional>
#include <string>

namespace cgwarden::cgroup {

/// Locks its pages, leaves the OOM killer's list, and raises its priority. Warns of what it may not do.
void defend_self(const std::function<void(const std::string&)>& warn);

/// For the calling thread, which has inherited that priority and has no claim to it.
void lower_thread_priority();

}  // namespace cgwarden::cgroup
