#include "policy/pools.hpp"

#include <algorithm>

namespace cgwarden::policy {

PoolIndex find_pool(const std::vector<Pool>& pools, std::string_view cgroup) {
    const auto found = std::ranges::lower_bound(pools, cgroup, std::less<>{}, &Pool::cgroup);
    return found != pools.end() && found->cgroup == cgroup ? found - pools.begin() : no_pool;
}

PoolIndex pool_around(const std::vector<Pool>& pools, std::string_view cgroup) {
    for (; !cgroup.empty(); cgroup = parent_path(cgroup)) {
        if (const auto pool = find_pool(pools, cgroup); pool != no_pool) return pool;
    }
    return find_pool(pools, "/");
}

void link_pools(Snapshot& snapshot) {
    auto& pools = snapshot.pools;
    std::ranges::sort(pools, {}, &Pool::cgroup);
    for (Pool& pool : pools) pool.parent = pool.cgroup == "/" ? no_pool : pool_around(pools, parent_path(pool.cgroup));
    for (Container& container : snapshot.containers)
        container.pool = pools.empty() ? no_pool : pool_around(pools, container.profile->cgroup);
}

PoolIndex common_pool(const std::vector<Pool>& pools, PoolIndex one, PoolIndex other) {
    while (one != other) {
        PoolIndex& inner = one > other ? one : other;
        inner = pools[static_cast<std::size_t>(inner)].parent;
    }
    return one;
}

}  // namespace cgwarden::policy
