#include "policy/freshness.hpp"

#include "policy/endings.hpp"
#include "policy/load.hpp"
#include "policy/pools.hpp"

#include <algorithm>

namespace cgwarden::policy {
namespace {

/// An idle container is not read at each sample, although it shrinks when it is swapped out.
constexpr std::int64_t sum_lasts_ms = 1'000;

bool sum_may_be_too_high(const Snapshot& snapshot, std::int64_t lasts_ms) {
    return snapshot.node.memory_unread_shrink_bytes > drift_bytes ||
           std::ranges::any_of(snapshot.containers, [&](const Container& container) {
               return container.usage.memory_read_ms < snapshot.node.look_began_ms - lasts_ms;
           });
}

}  // namespace

Stale find_stale_readings(const std::vector<Shortage>& shortages, const Snapshot& snapshot, const History& history,
                          const Load& load) {
    const Node& node = snapshot.node;
    Stale stale;
    const auto is_old = [&](std::int64_t read_ms) { return read_ms < node.look_began_ms; };
    const auto ask_for_all_on = [&](std::size_t gauge) {
        for (const Container& container : snapshot.containers) {
            if (!is_old(container.usage.memory_read_ms) || !counts_on(gauge, container, snapshot)) continue;
            if (gauge < first_pool_gauge) stale.everybody = true;
            if (gauge >= first_pool_gauge) stale.containers.push_back(container.instance);
        }
    };

    const bool kill_is_due = std::ranges::any_of(history.endings, [&](const auto& entry) {
        return !entry.second.killed_ms && is_due(entry.second, snapshot, load);
    });
    for (std::size_t gauge = 0; kill_is_due && gauge < load.memory.size(); ++gauge) {
        const Gauge& memory = load.memory[gauge];
        if (memory.is_sum && memory.excess_bytes > 0 && sum_may_be_too_high(snapshot, sum_lasts_ms))
            ask_for_all_on(gauge);
    }

    for (const auto& [gauge, need_bytes, victims] : shortages) {
        for (const Candidate& victim : victims) {
            if (is_old(victim.container->usage.memory_read_ms) ||
                (gauge >= first_pool_gauge && is_old(snapshot.pools[gauge - first_pool_gauge].memory_read_ms)))
                stale.containers.push_back(victim.container->instance);
        }
        const bool may_miss_the_cause = node.memory_unread_growth_bytes > std::max(drift_bytes, growth_of(victims));
        if (may_miss_the_cause ||
            (load.memory[gauge].is_sum && !victims.empty() && sum_may_be_too_high(snapshot, sum_lasts_ms)))
            ask_for_all_on(gauge);
    }
    return stale;
}

bool wants_survey(const std::vector<Level>& levels, const Snapshot& snapshot, const History& history,
                  const Load& load) {
    const auto unread_bytes = snapshot.node.memory_unread_growth_bytes;
    return std::ranges::any_of(levels, [&](const Level& level) {
        if (unread_bytes > std::max(drift_bytes, level.room_bytes / 4)) return true;
        const auto gauge = *find_gauge(load, level.gauge);
        return load.memory[gauge].is_sum && sum_may_be_too_high(snapshot, sum_lasts_ms / 2) &&
               level.room_bytes < unread_bytes + recent_growth_bytes(snapshot, history, gauge);
    });
}

}  // namespace cgwarden::policy
