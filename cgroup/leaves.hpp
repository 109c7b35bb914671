// A second opinion on the memory.stat of a cgroup that has children.
//
// Recent kernels stop marking a parent as needing a flush while its child is marked. A flush can clear the one mark and
// leave the other, and the parent's figures then stand still for up to 2 s, however fast the child grows or shrinks.
// The usage counter and a leaf's own figures are always current.
#pragma once

#include "cgroup/parse.hpp"

namespace cgwarden::cgroup {

[[nodiscard]] bool explains_usage(const MemoryStat& stat, std::int64_t usage_bytes);

/// `stat`, with the sums of the leaves' sizes in place of its own if those come closer to the usage.
[[nodiscard]] MemoryStat corrected_by_leaves(MemoryStat stat, std::int64_t usage_bytes, const Fd& directory,
                                             Version version);

}  // namespace cgwarden::cgroup
