#include "policy/overview.hpp"

#include "policy/cache.hpp"
#include "policy/levels.hpp"
#include "policy/load.hpp"
#include "policy/victims.hpp"

#include <algorithm>

namespace cgwarden::policy {

static std::int64_t present_pause_ms(Instance instance, const History& history) {
    const auto pause = history.pauses.find(instance);
    const bool is_real = pause != history.pauses.end() && history.pauses_in_force.contains(instance);
    return is_real ? history.now_ms - pause->second.since_ms : 0;
}

NodeSummary summarise(const Load& load, const History& history, const Node& node) {
    auto paused_ms = history.paused_ms;
    for (const auto instance : history.pauses_in_force) paused_ms += present_pause_ms(instance, history);
    return {.memory_used_bytes = load.memory[node_gauge].used_bytes,
            .memory_headroom_bytes = headroom_bytes(load),
            .host_cache_in_use_bytes = load.memory[host_gauge].cache_bytes,
            .cpu_used = std::min(1.0, load.cores_used / node.cores),
            .cpu_streak = history.cpu_streak,
            .reclaim_memory_bytes = reclaim_memory_bytes(load),
            .reclaim_cpu = history.reclaim_cpu,
            .containers = load.memory[node_gauge].containers,
            .paused_containers = std::ssize(history.pauses_in_force),
            .paused_ms = paused_ms,
            .cpu_time_lost_ms = history.cpu_time_lost_ms};
}

NodeSummary summarise(const Snapshot& snapshot, const Engine& engine) {
    return summarise(measure_load(snapshot, engine.settings(), engine.history().without_decisions()), engine.history(),
                     snapshot.node);
}

bool holds_much_memory(const Usage& service, const Node& node) {
    return service.memory_usage_bytes >= node.memory_capacity_bytes / 100;
}

bool is_worth_listing(const Usage& service, const Node& node) {
    // 100 percent is one core, so the number of cores is a hundredth of them all.
    return holds_much_memory(service, node) || service.cpu_percent >= node.cores;
}

std::vector<Treatment> Overview::treatments() const {
    std::vector<Treatment> all;
    all.reserve(snapshot.listed_count());
    const History& history = engine.history();
    const auto add = [&](const Container& container, const Share& share) {
        Treatment& treatment = all.emplace_back(Treatment{history.state_of(container.instance), share});
        treatment.paused_ms =
            history.course_of(container.instance).paused_ms + present_pause_ms(container.instance, history);
        treatment.memory_cache_in_use_bytes = weigh_cache(container, history).in_use_bytes;
        if (const auto rank = history.ranks.find(container.profile->cgroup); rank != history.ranks.end())
            treatment.memory_low_target_bytes = rank->second.memory_low_bytes;
    };
    measure_shares(snapshot, engine.settings().shares, history, add);
    for (const Container& service : snapshot.services)
        add(service, share_by_itself(service, snapshot.node, engine.settings().shares));
    return all;
}

std::vector<Standing> Overview::standings() const {
    std::vector<Standing> all(snapshot.listed_count());
    std::int64_t rank = 0;
    for (const auto& candidate : line_up_for_memory(snapshot, engine.history()))
        all[static_cast<std::size_t>(candidate.container - snapshot.containers.data())] = {++rank, candidate.blame};
    return all;
}

std::vector<PoolSummary> Overview::pool_summaries() const {
    std::vector<PoolSummary> all;
    if (snapshot.pools.empty()) return all;
    const Load load = measure_load(snapshot, engine.settings(), engine.history().without_decisions());
    const auto levels = levels_to_watch(measure_spare(snapshot, engine.history(), load), snapshot, engine.settings(),
                                        engine.history(), load);
    for (auto memory = load.memory.begin() + first_pool_gauge; memory != load.memory.end(); ++memory) {
        all.push_back({memory->used_bytes, -memory->excess_bytes, memory->containers,
                       std::ranges::count(levels, memory->name, &Level::gauge) > 0});
    }
    return all;
}

}  // namespace cgwarden::policy
