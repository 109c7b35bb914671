// Which pools hold a container.
#pragma once

#include "policy/plan.hpp"

namespace cgwarden::policy {

[[nodiscard]] PoolIndex find_pool(const std::vector<Pool>& pools, std::string_view cgroup);

/// The innermost pool that is this cgroup, or lies above it.
[[nodiscard]] PoolIndex pool_around(const std::vector<Pool>& pools, std::string_view cgroup);

/// Sorts the pools, and links them and the containers to the pools around them.
void link_pools(Snapshot& snapshot);

/// The innermost pool that holds both.
[[nodiscard]] PoolIndex common_pool(const std::vector<Pool>& pools, PoolIndex one, PoolIndex other);

/// Visits the index of that pool, and of each one around it.
void for_each_pool(const std::vector<Pool>& pools, PoolIndex innermost, const auto& visit) {
    for (auto pool = innermost; pool != no_pool; pool = pools[static_cast<std::size_t>(pool)].parent)
        visit(static_cast<std::size_t>(pool));
}

/// Visits every gauge that memory in that pool counts on.
void for_each_gauge(const Snapshot& snapshot, PoolIndex innermost, const auto& visit) {
    visit(node_gauge);
    visit(host_gauge);
    for_each_pool(snapshot.pools, innermost, [&](std::size_t pool) { visit(first_pool_gauge + pool); });
}

[[nodiscard]] inline bool counts_on(std::size_t gauge, const Container& container, const Snapshot& snapshot) {
    bool counts = false;
    for_each_gauge(snapshot, container.pool, [&](std::size_t own) { counts = counts || own == gauge; });
    return counts;
}

}  // namespace cgwarden::policy
