#include "policy/queues/usage.hpp"

#include "policy/load.hpp"

#include <algorithm>
#include <unordered_set>

namespace cgwarden::policy {
namespace {

double percent_of(std::int64_t part, std::int64_t whole) {
    return whole > 0 ? 100 * static_cast<double>(part) / static_cast<double>(whole) : 0;
}

std::int64_t count_applications(const QueueUsage& usage) {
    std::unordered_set<std::string_view> apps;
    for (const Container* container : usage.containers) {
        apps.insert(container->profile->app.empty() ? container->profile->id : container->profile->app);
    }
    for (const Demand* demand : usage.demands) apps.insert(demand->app);
    return static_cast<std::int64_t>(apps.size());
}

}  // namespace

QueueUsages measure_queues(const Snapshot& snapshot, const std::vector<Demand>& demands, const Settings& settings,
                           const History& history) {
    const auto& tree = settings.queues.all();
    QueueUsages usages{std::vector<QueueUsage>(tree.size())};
    for (const Container& container : snapshot.containers) {
        if (history.ended_in_simulation(container.instance)) continue;
        const auto leaf = settings.queues.find_leaf(container.profile->queue);
        (leaf ? usages.queues[*leaf].used_bytes : usages.unqueued_bytes) += allocated_bytes(container);
        if (leaf) usages.queues[*leaf].containers.push_back(&container);
    }
    for (const Demand& demand : demands) {
        const auto leaf = settings.queues.find_leaf(demand.queue);
        if (demand.granted) (leaf ? usages.queues[*leaf].used_bytes : usages.unqueued_bytes) += demand.total_bytes();
        if (!leaf) continue;
        QueueUsage& usage = usages.queues[*leaf];
        usage.demands.push_back(&demand);
        if (demand.granted) continue;
        usage.pending_bytes += demand.total_bytes();
        usage.pending_containers += demand.count;
    }
    for (auto index = tree.size(); index-- > 0;) {
        QueueUsage& usage = usages.queues[index];
        const Capacities& absolute = tree[index].here.absolute;
        usage.guarantee_bytes = portion_bytes(snapshot.node.memory_capacity_bytes, absolute.capacity / 100);
        usage.maximum_bytes = portion_bytes(snapshot.node.memory_capacity_bytes, absolute.maximum / 100);
        if (index == 0) break;
        QueueUsage& parent = usages.queues[tree[index].parent];
        parent.used_bytes += usage.used_bytes;
        parent.pending_bytes += usage.pending_bytes;
        parent.pending_containers += usage.pending_containers;
    }
    return usages;
}

std::int64_t unbooked_bytes(const QueueUsages& usages, const Node& node) {
    return node.memory_capacity_bytes - usages.unqueued_bytes -
           (usages.queues.empty() ? 0 : usages.queues[0].used_bytes);
}

std::vector<QueueStatistics> queue_statistics(const Snapshot& snapshot, const std::vector<Demand>& demands,
                                              const Settings& settings) {
    const auto& tree = settings.queues.all();
    if (tree.empty()) return {};
    const auto usages = measure_queues(snapshot, demands, settings, {}).queues;
    std::vector<QueueStatistics> all(tree.size());
    for (auto index = tree.size(); index-- > 0;) {
        const Queue& queue = tree[index];
        const QueueUsage& usage = usages[index];
        QueueStatistics& figures = all[index];
        figures.name = queue.name;
        figures.path = queue.path;
        figures.node_label = settings.queues.node_label();
        figures.labels = queue.labels;
        figures.columns = queue.columns;
        figures.preemptable = queue.preemptable;
        figures.capacity = queue.here.of_parent.capacity;
        figures.max_capacity = queue.here.of_parent.maximum;
        figures.absolute_capacity = queue.here.absolute.capacity;
        figures.absolute_max_capacity = queue.here.absolute.maximum;
        figures.used_capacity = percent_of(
            usage.used_bytes, std::max(usage.guarantee_bytes, settings.queue_preemption.minimum_allocation_bytes));
        figures.absolute_used_capacity =
            std::min(100.0, percent_of(usage.used_bytes, snapshot.node.memory_capacity_bytes));
        figures.guarantee_bytes = usage.guarantee_bytes;
        figures.used_bytes = usage.used_bytes;
        figures.available_bytes = std::max<std::int64_t>(0, usage.guarantee_bytes - usage.used_bytes);
        figures.pending_bytes = usage.pending_bytes;
        figures.pending_containers = usage.pending_containers;
        figures.applications += count_applications(usage);
        figures.containers += static_cast<std::int64_t>(usage.containers.size());
        if (index == 0) break;
        all[queue.parent].applications += figures.applications;
        all[queue.parent].containers += figures.containers;
    }
    return all;
}

BytesByUser held_by_users(const QueueUsage& usage) {
    BytesByUser held;
    for (const Container* container : usage.containers) held[container->profile->user] += allocated_bytes(*container);
    for (const Demand* demand : usage.demands) held[demand->user] += demand->granted ? demand->total_bytes() : 0;
    return held;
}

std::int64_t user_ceiling_bytes(const Queue& queue, const QueueUsage& usage) {
    if (!queue.user_limit_factor || usage.guarantee_bytes == 0) return usage.maximum_bytes;
    return portion_bytes(usage.guarantee_bytes, *queue.user_limit_factor);
}

std::int64_t user_limit_bytes(const Queue& queue, const QueueUsage& usage, std::size_t users,
                              const Settings& settings) {
    const auto step_bytes = settings.queue_preemption.minimum_allocation_bytes;
    const auto pool_bytes = std::max({usage.guarantee_bytes, usage.used_bytes, step_bytes});
    const double part =
        std::max(1 / static_cast<double>(std::max<std::size_t>(users, 1)), queue.minimum_user_limit_percent / 100);
    const auto limit_bytes = std::min(user_ceiling_bytes(queue, usage), portion_bytes(pool_bytes, part));
    return (limit_bytes + step_bytes - 1) / step_bytes * step_bytes;
}

}  // namespace cgwarden::policy
