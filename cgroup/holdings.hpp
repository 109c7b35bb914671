// Memory that dies with a cgroup's processes, although the cgroup's own figures cannot tell.
#pragma once

#include "cgroup/mounts.hpp"

namespace cgwarden::cgroup {

/// Shared memory that only they keep alive: memfds, shared anonymous mappings, unlinked tmpfs files, and the tmpfs
/// mounts and System V segments of their own namespaces. A stuck process can block this.
[[nodiscard]] std::int64_t read_own_shared_bytes(const Address& group, bool shares_namespaces);

/// The hugetlb pages that they have mapped.
[[nodiscard]] std::int64_t read_huge_bytes(const Address& group);

}  // namespace cgwarden::cgroup
