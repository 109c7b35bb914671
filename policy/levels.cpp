#include "policy/levels.hpp"

#include "policy/endings.hpp"
#include "policy/load.hpp"
#include "policy/paging.hpp"
#include "policy/pools.hpp"
#include "policy/turns.hpp"
#include "policy/victims.hpp"

#include <algorithm>

namespace cgwarden::policy {
namespace {

constexpr std::int64_t dying_poll_ms = 10;

struct Company {
    bool has_dying = false;
    Count lowest_priority;  ///< Of those who may be taken.
    Count highest_priority;
    bool has_protected = false;
};

std::vector<Company> company_on_gauges(const Snapshot& snapshot, const History& history, std::size_t gauges) {
    std::vector<Company> companies(gauges);
    for (const Container& container : snapshot.containers) {
        const Profile& profile = *container.profile;
        const bool is_dying = history.is_dying(container);
        // One whose runtime has yet to answer may turn out to be either.
        const bool may_be_taken = may_be_victim(container, history) || profile.certainty == Certainty::pending;
        for_each_gauge(snapshot, container.pool, [&](std::size_t gauge) {
            Company& company = companies[gauge];
            company.has_dying = company.has_dying || is_dying;
            company.has_protected = company.has_protected || !is_preemptable(profile);
            if (!may_be_taken) return;
            company.lowest_priority = std::min(profile.priority, company.lowest_priority.value_or(profile.priority));
            company.highest_priority = std::max(Count(profile.priority), company.highest_priority);
        });
    }
    return companies;
}

bool is_worth_watching(std::size_t gauge, const Gauge& memory, const Company& company) {
    const bool protects = gauge < first_pool_gauge || company.has_protected || memory.outside_bytes > 0 ||
                          company.lowest_priority != company.highest_priority;
    return memory.capacity_bytes > 0 && (company.has_dying || (company.lowest_priority && protects));
}

/// The host's use, or a pool's usage with its cache. The node has none.
Count quick_counter_bytes(const std::string& gauge, const Snapshot& snapshot) {
    const Node& node = snapshot.node;
    if (gauge == "host" && node.host_memory_bytes && node.host_memory_available_bytes)
        return *node.host_memory_bytes - *node.host_memory_available_bytes;
    const auto pool = find_pool(snapshot.pools, gauge);
    return pool == no_pool ? Count{} : snapshot.pools[static_cast<std::size_t>(pool)].memory_usage_bytes;
}

}  // namespace

std::vector<Level> levels_to_watch(const std::vector<Spare>& spares, const Snapshot& snapshot, const Settings& settings,
                                   const History& history, const Load& load) {
    const auto companies = company_on_gauges(snapshot, history, load.memory.size());
    const auto credit_bytes = dying_credit_bytes(snapshot, history, load);
    std::vector<Level> levels;
    for (std::size_t gauge = 0; gauge < load.memory.size(); ++gauge) {
        const Gauge& memory = load.memory[gauge];
        const Count until_turns_bytes = room_until_turns_bytes(spares[gauge], memory, settings, history);
        if (!until_turns_bytes && !is_worth_watching(gauge, memory, companies[gauge])) continue;
        auto room_bytes = credit_bytes[gauge] - memory.excess_bytes;
        if (room_bytes < 0) {
            // Past the threshold with nobody taken, each further step towards the capacity earns a new look.
            const auto left_bytes = room_bytes + memory.returnable_bytes;
            room_bytes = std::max((memory.capacity_bytes - memory.used_bytes) / 4, memory.capacity_bytes / 200);
            if (left_bytes >= 0) room_bytes = std::min(room_bytes, left_bytes);
        }
        for (const Count bytes : {until_turns_bytes, room_until_paging_bytes(spares[gauge], snapshot.node)})
            room_bytes = std::min(room_bytes, bytes.value_or(room_bytes));
        // Past the cache that nobody needs, each half of a slice earns a look at the lenders.
        if (memory.cache_slice_bytes) {
            room_bytes =
                std::min(room_bytes, std::max(room_bytes - memory.untested_cache_bytes, *memory.cache_slice_bytes / 2));
        }
        for (const auto& [instance, ending] : history.endings) {
            const auto line = ending.hard_line_bytes.find(memory.name);
            if (!ending.simulated && line != ending.hard_line_bytes.end() && line->second >= memory.used_bytes)
                room_bytes = std::min(room_bytes, line->second - memory.used_bytes);
        }
        const auto counter_bytes = quick_counter_bytes(memory.name, snapshot);
        const auto unused_bytes = counter_bytes.value_or(0) - memory.used_bytes - memory.simulated_bytes;
        levels.push_back({memory.name, room_bytes, memory.capacity_bytes - memory.used_bytes - room_bytes,
                          counter_bytes, std::max(memory.returnable_bytes, unused_bytes)});
    }
    return levels;
}

bool is_worth_a_look(const Container& container, const std::vector<Level>& levels, std::int64_t headroom_bytes) {
    const Profile& profile = *container.profile;
    const bool may_be_taken = profile.service_class == Class::opportunistic || profile.certainty == Certainty::pending;
    return container.pool != no_pool || (may_be_taken && (levels.empty() || headroom_bytes <= 0));
}

Count look_at_dying_in_ms(const History& history) {
    const bool any = std::ranges::any_of(history.endings, [&](const auto& entry) {
        const Ending& ending = entry.second;
        return !ending.simulated &&
               history.now_ms - ending.killed_ms.value_or(history.now_ms) <= dying_bound_ms + dying_poll_ms;
    });
    return any ? dying_poll_ms : Count{};
}

std::int64_t room_left_bytes(const Level& level, const Snapshot& snapshot, std::int64_t growth_bytes) {
    const auto counter_bytes = quick_counter_bytes(level.gauge, snapshot);
    if (!counter_bytes || !level.counter_bytes) return level.room_bytes - growth_bytes;
    // With the counter standing still, use can grow only by taking the place of cache.
    const auto rise_bytes = *counter_bytes - *level.counter_bytes;
    return level.room_bytes - std::min(std::max(rise_bytes, growth_bytes), rise_bytes + level.cache_bytes);
}

}  // namespace cgwarden::policy
