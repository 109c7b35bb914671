// Keeps the agent able to act when the node has no memory or CPU to spare.
#pragma once

#include "agent/base/errors.hpp"

namespace cgwarden {

/// Locks its pages, leaves the OOM killer's list, and raises its priority. Warns of what it may not do.
void defend_self(const Warn& warn);

}  // namespace cgwarden
