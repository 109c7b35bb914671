// Moving a cgroup's memory to swap.
#pragma once

#include "cgroup/mounts.hpp"

namespace cgwarden::cgroup {

/// Blocks until about that much has gone. Fails if the kernel could free hardly any of it.
[[nodiscard]] std::error_code page_out(const Address& group, std::int64_t bytes);

}  // namespace cgwarden::cgroup
