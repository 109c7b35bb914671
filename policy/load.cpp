#include "policy/load.hpp"

#include "policy/cache.hpp"
#include "policy/pools.hpp"
#include "policy/shares.hpp"
#include "policy/victims.hpp"

#include <algorithm>

namespace cgwarden::policy {
namespace {

/// Past any real size, yet far from overflow.
constexpr std::int64_t endless_bytes = std::int64_t{1} << 61;

/// The containers on one gauge, added up.
struct Members {
    std::int64_t count = 0;
    std::int64_t used_bytes = 0;
    std::int64_t limits_bytes = 0;
    /// Those that are taken to have gone: what they use, and what their going frees.
    std::int64_t gone_bytes = 0;
    std::int64_t freed_bytes = 0;
    /// The cache that they are using. That of services is apart, as no limit of theirs counts.
    std::int64_t cache_bytes = 0;
    std::int64_t services_cache_bytes = 0;
    std::int64_t untested_cache_bytes = 0;
    Count cache_slice_bytes;
};

void add_caches(const Snapshot& snapshot, const History& history, std::vector<Members>& members) {
    if (history.caches.empty()) return;
    for_each_guaranteed(snapshot, [&](const Container& container) {
        const CacheClaim claim = weigh_cache(container, history);
        for_each_gauge(snapshot, container.pool, [&](std::size_t gauge) {
            // `[node] memory` is only a figure, and the kernel drops no cache to keep to it.
            if (gauge == node_gauge) return;
            Members& all = members[gauge];
            (container.profile->is_counted ? all.cache_bytes : all.services_cache_bytes) += claim.in_use_bytes;
            all.untested_cache_bytes += claim.untested_bytes;
            if (claim.untested_bytes > 0)
                all.cache_slice_bytes = std::min(claim.slice_bytes, all.cache_slice_bytes.value_or(endless_bytes));
        });
    });
}

Gauge make_gauge(std::string name, std::int64_t capacity_bytes, std::int64_t used, std::int64_t outside_bytes,
                 Count pinned_bytes, const Members& members, double threshold) {
    const auto outside_cache_bytes = members.services_cache_bytes + pinned_bytes.value_or(0);
    const auto cache_bytes =
        std::min(members.cache_bytes + outside_cache_bytes, std::max<std::int64_t>(0, capacity_bytes - used));
    used += cache_bytes;
    outside_bytes += outside_cache_bytes;
    return {.name = std::move(name),
            .capacity_bytes = capacity_bytes,
            .used_bytes = used,
            .excess_bytes = used - portion_bytes(capacity_bytes, threshold),
            .surplus_bytes = members.limits_bytes + outside_bytes - capacity_bytes,
            .simulated_bytes = members.freed_bytes,
            .outside_bytes = outside_bytes,
            .containers = members.count,
            .cache_bytes = cache_bytes,
            .untested_cache_bytes = members.untested_cache_bytes,
            .cache_slice_bytes = members.cache_slice_bytes};
}

Gauge measure_host(const Node& node, const Members& members, double threshold) {
    if (!node.host_memory_bytes || !node.host_memory_available_bytes)
        return {.name = "host", .excess_bytes = -endless_bytes};
    const auto used = *node.host_memory_bytes - *node.host_memory_available_bytes - members.freed_bytes;
    Gauge gauge =
        make_gauge("host", *node.host_memory_bytes, used, std::max<std::int64_t>(0, used - members.used_bytes),
                   node.host_memory_pinned_bytes, members, threshold);
    // The free pages are exact. The caches are an estimate, so half of the headroom stays in hand; and where some
    // cache is in use, they may be that very cache.
    const auto free_bytes = node.host_memory_per_cpu_bytes.value_or(0);
    const auto estimate_bytes = node.host_memory_returnable_bytes.value_or(0) - free_bytes - gauge.cache_bytes;
    gauge.returnable_bytes =
        free_bytes +
        std::clamp<std::int64_t>(estimate_bytes, 0, portion_bytes(*node.host_memory_bytes, (1 - threshold) / 2));
    return gauge;
}

Gauge measure_pool(const Pool& pool, const Members& members, double threshold) {
    // A parent's own figure can lag its children's by seconds. Its usage counter never does.
    const auto sum_bytes = members.used_bytes + members.gone_bytes;
    const bool is_sum = pool.memory_unreclaimable_bytes < sum_bytes - drift_bytes;
    const auto held = is_sum ? sum_bytes : *pool.memory_unreclaimable_bytes;
    const auto used = std::min(held, pool.memory_usage_bytes.value_or(held)) - members.freed_bytes;
    Gauge gauge = make_gauge(pool.cgroup, pool.memory_capacity_bytes, used,
                             std::max<std::int64_t>(0, used - members.used_bytes - drift_bytes),
                             pool.memory_pinned_bytes, members, threshold);
    gauge.is_sum = is_sum;
    return gauge;
}

}  // namespace

std::int64_t portion_bytes(std::int64_t bytes, double fraction) {
    // The nudge keeps 0.29 x 100 from coming out as 28.
    return static_cast<std::int64_t>(static_cast<double>(bytes) * fraction + 1e-3);
}

std::int64_t memory_gain_bytes(const Container& container, std::size_t gauge) {
    const Usage& usage = container.usage;
    const auto lasting_bytes = usage.memory_shared_bytes.value_or(0) - usage.memory_shared_own_bytes.value_or(0) -
                               usage.memory_shared_growth_bytes.value_or(0);
    // Huge pages are no part of the containers' sum.
    return std::max<std::int64_t>(0, used_bytes(container) - std::max<std::int64_t>(0, lasting_bytes)) +
           (gauge == host_gauge ? usage.memory_huge_bytes.value_or(0) : 0);
}

std::int64_t resident_bytes(const Container& container, const History& history) {
    const auto found = history.pauses.find(container.instance);
    if (found == history.pauses.end() || found->second.is_lifted) return used_bytes(container);
    const Pause& pause = found->second;
    if (!history.pauses_in_force.contains(container.instance))
        return std::clamp<std::int64_t>(pause.began_with_bytes - pause.paged_bytes, 0, used_bytes(container));
    // The kernel stops calling a page anonymous before it has written it, and frees it later still.
    const auto charged_bytes = container.usage.memory_usage_bytes.value_or(0) - cache_of(container);
    return std::max(used_bytes(container), pause.paged_bytes > 0 ? std::min(charged_bytes, pause.began_with_bytes) : 0);
}

double cores_used(const Container& container, const History& history) {
    if (history.pauses.contains(container.instance)) return 0;
    const auto hold = history.holds.find(container.instance);
    return hold == history.holds.end() ? container.usage.cpu_percent.value_or(0) / 100
                                       : std::min(hold->second.average_cores, hold->second.cpu_limit_cores);
}

Load measure_load(const Snapshot& snapshot, const Settings& settings, const History& history) {
    return measure_load(snapshot, settings, history,
                        [&](const Container& container) { return history.ended_in_simulation(container.instance); });
}

Load measure_load(const Snapshot& snapshot, const Settings& settings, const History& history,
                  const std::function<bool(const Container&)>& is_gone) {
    const Node& node = snapshot.node;
    Load load;
    std::vector<Members> members(first_pool_gauge + snapshot.pools.size());
    add_caches(snapshot, history, members);
    double vcores = 0;
    double measured_cores = 0;
    for (const Container& container : snapshot.containers) {
        measured_cores += container.usage.cpu_percent.value_or(0) / 100;
        if (is_gone(container)) {
            for_each_gauge(snapshot, container.pool, [&](std::size_t gauge) {
                members[gauge].gone_bytes += used_bytes(container);
                members[gauge].freed_bytes += memory_gain_bytes(container, gauge);
            });
            continue;
        }
        if (is_preemptable(*container.profile))
            load.job_slots.push_back(static_cast<std::size_t>(&container - snapshot.containers.data()));
        const auto limit_bytes = container.profile->memory_limit_bytes.value_or(endless_bytes);
        const auto less_bytes = used_bytes(container) - resident_bytes(container, history);
        for_each_gauge(snapshot, container.pool, [&](std::size_t gauge) {
            ++members[gauge].count;
            members[gauge].used_bytes += used_bytes(container) - less_bytes;
            members[gauge].gone_bytes += less_bytes;
            // The host's own figure has the pages that are on their way to swap.
            if (less_bytes > 0 || gauge != host_gauge) members[gauge].freed_bytes += less_bytes;
            members[gauge].limits_bytes = std::min(endless_bytes, members[gauge].limits_bytes + limit_bytes);
        });
        const double cores = cores_used(container, history);
        load.cores_used += cores;
        vcores += vcores_of(*container.profile, settings.shares).value_or(cores * node.vcores / node.cores);
    }
    load.host_cores_used = load.cores_used + std::max(0.0, node.host_cores_used.value_or(0) - measured_cores);
    // Containers are read one after another, so their sum can pass what the host has.
    const double overcount = node.host_cores_used ? std::max(0.0, load.cores_used - node.host_cores) : 0;
    load.cores_surplus = (vcores - node.vcores) * node.cores / node.vcores - overcount;

    const double threshold = settings.preemption.memory;
    const Members& all = members[node_gauge];
    load.memory.reserve(members.size());
    load.memory.emplace_back(make_gauge("node", node.memory_capacity_bytes, all.used_bytes, 0, {}, all, threshold))
        .is_sum = true;
    load.memory.push_back(measure_host(node, members[host_gauge], threshold));
    for (const Pool& pool : snapshot.pools)
        load.memory.push_back(measure_pool(pool, members[load.memory.size()], threshold));
    return load;
}

std::optional<std::size_t> find_gauge(const Load& load, std::string_view name) {
    for (const auto gauge : {node_gauge, host_gauge}) {
        if (load.memory[gauge].name == name) return gauge;
    }
    const auto found = std::ranges::lower_bound(load.memory.begin() + first_pool_gauge, load.memory.end(), name,
                                                std::less<>{}, &Gauge::name);
    if (found == load.memory.end() || found->name != name) return {};
    return static_cast<std::size_t>(found - load.memory.begin());
}

bool host_is_over_threshold(const Node& node, const Settings& settings, std::int64_t cache_bytes) {
    return node.host_memory_bytes && node.host_memory_available_bytes &&
           *node.host_memory_bytes - *node.host_memory_available_bytes + cache_bytes >
               portion_bytes(*node.host_memory_bytes, settings.preemption.memory);
}

std::int64_t reclaim_memory_bytes(const Load& load) { return std::max<std::int64_t>(0, -headroom_bytes(load)); }

std::int64_t headroom_bytes(const Load& load) {
    return -std::max(load.memory[node_gauge].excess_bytes, load.memory[host_gauge].excess_bytes);
}

std::int64_t least_headroom_bytes(const Load& load) {
    return -std::ranges::max_element(load.memory, {}, &Gauge::excess_bytes)->excess_bytes;
}

}  // namespace cgwarden::policy
