#include "cgroup/leaves.hpp"

#include <algorithm>

namespace cgwarden::cgroup {
namespace {

std::int64_t gap_bytes(const MemoryStat& stat, std::int64_t usage_bytes) {
    return std::abs(usage_bytes - stat.explained_bytes.value_or(0));
}

/// On v2 a cgroup whose children lack the controller is a leaf as far as memory goes.
bool hands_memory_down(const Fd& directory, Version version) {
    if (is_leaf(directory)) return false;
    return version == Version::v1 ||
           read_at(directory, "cgroup.subtree_control").value_or("").find("memory") != std::string_view::npos;
}

}  // namespace

bool explains_usage(const MemoryStat& stat, std::int64_t usage_bytes) {
    // Charges are batched for each CPU, and a few kinds have no line in the file.
    return !stat.explained_bytes || gap_bytes(stat, usage_bytes) <= std::max<std::int64_t>(1 << 20, usage_bytes / 256);
}

MemoryStat corrected_by_leaves(MemoryStat stat, std::int64_t usage_bytes, const Fd& directory, Version version) {
    if (version == Version::v1)
        usage_bytes -= parse_limit(read_at(directory, "memory.kmem.usage_in_bytes")).value_or(0);
    if (explains_usage(stat, usage_bytes)) return stat;

    MemoryStat sum = stat;
    for (const auto size : MemoryStat::sizes()) {
        if (sum.*size) sum.*size = 0;
    }
    walk(directory, [&](const Fd& below) {
        if (!hands_memory_down(below, version))
            sum.add_sizes(parse_memory_stat(read_at(below, "memory.stat"), version));
        return true;
    });
    return gap_bytes(sum, usage_bytes) < gap_bytes(stat, usage_bytes) ? sum : stat;
}

}  // namespace cgwarden::cgroup
