#include "policy/room.hpp"

#include "policy/endings.hpp"
#include "policy/load.hpp"
#include "policy/pools.hpp"
#include "policy/victims.hpp"

namespace cgwarden::policy {
namespace {

std::int64_t room_before_preemption_bytes(Gauge memory, std::int64_t warming_bytes) {
    // Use outside containers has no limit, so with any of it, over the line is full whatever the limits add up to.
    const bool is_full = memory.excess_bytes > 0 && memory.outside_bytes > 0;
    memory.excess_bytes += warming_bytes;
    return is_full ? std::min<std::int64_t>(0, -shortage_bytes(memory)) : -shortage_bytes(memory);
}

}  // namespace

MeasuredRoom::MeasuredRoom(const Snapshot& snapshot, const Bookings& bookings, const Settings& settings,
                           const History& history)
    : snapshot_(snapshot) {
    const Load load = measure_load(snapshot, settings, history);
    const Load without_victims = measure_load(snapshot, settings, history, [&](const Container& container) {
        return may_be_victim(container, history) || is_credited(container, history) ||
               history.ended_in_simulation(container.instance);
    });

    // What paused and recently admitted containers have asked for and not yet touched.
    std::vector<std::int64_t> warming_bytes(load.memory.size());
    std::array<std::optional<PoolIndex>, 2> pools;
    for (const Container& container : snapshot.containers) {
        auto& pool = pools.at(static_cast<std::size_t>(container.profile->service_class));
        pool = common_pool(snapshot.pools, pool.value_or(container.pool), container.pool);
        if (!bookings.warming_until_ms.contains(container.instance) &&
            !history.pauses_in_force.contains(container.instance))
            continue;
        for_each_gauge(snapshot, container.pool, [&](std::size_t gauge) {
            warming_bytes[gauge] += std::max<std::int64_t>(0, allocated_bytes(container) - used_bytes(container));
        });
    }
    usual_pools_ = {pools[0].value_or(no_pool), pools[1].value_or(pools[0].value_or(no_pool))};

    const auto most_bytes = snapshot.node.memory_capacity_bytes;
    const bool has_spare_cpu = load.cores_used < snapshot.node.cores * settings.admission.cpu &&
                               !is_host_busy(snapshot.node, load, settings.admission.cpu);
    for (std::size_t gauge = 0; gauge < load.memory.size(); ++gauge) {
        const Gauge& memory = load.memory[gauge];
        const auto slack_bytes =
            portion_bytes(memory.capacity_bytes, settings.admission.memory) - memory.used_bytes - warming_bytes[gauge];
        Room& room = rooms_.emplace_back(Room{most_bytes, most_bytes, has_spare_cpu ? most_bytes : 0});
        if (memory.capacity_bytes == 0) continue;
        room = {std::min(most_bytes, room_before_preemption_bytes(memory, warming_bytes[gauge])),
                std::min(most_bytes, room_before_preemption_bytes(without_victims.memory[gauge], warming_bytes[gauge])),
                std::min(room.slack_bytes, slack_bytes)};
    }
    for (const Demand& demand : bookings.demands) {
        if (demand.granted) book(demand);
    }
}

PoolIndex MeasuredRoom::pool_for(const Demand& demand) const {
    return demand.cgroup_parent.empty() ? usual_pools_.at(static_cast<std::size_t>(demand.service_class))
                                        : pool_around(snapshot_.pools, demand.cgroup_parent);
}

std::size_t MeasuredRoom::least(const Demand& demand, const auto& measure) const {
    std::size_t found = node_gauge;
    for_each_gauge(snapshot_, pool_for(demand), [&](std::size_t gauge) {
        if (measure(rooms_[gauge]) < measure(rooms_[found])) found = gauge;
    });
    return found;
}

std::int64_t MeasuredRoom::safe_bytes(const Demand& demand) const {
    return rooms_[least(demand, [&](const Room& room) { return room.safe_bytes(demand); })].safe_bytes(demand);
}

std::int64_t MeasuredRoom::slack_bytes(const Demand& demand) const {
    if (demand.service_class != Class::opportunistic) return 0;
    return rooms_[least(demand, [](const Room& room) { return room.slack_bytes; })].slack_bytes;
}

const Pool* MeasuredRoom::smallest_pool(const Demand& demand) const {
    const Pool* smallest = nullptr;
    for_each_pool(snapshot_.pools, pool_for(demand), [&](std::size_t index) {
        const Pool& pool = snapshot_.pools[index];
        if (smallest == nullptr || pool.memory_capacity_bytes < smallest->memory_capacity_bytes) smallest = &pool;
    });
    return smallest;
}

const Pool* MeasuredRoom::tightest_pool(const Demand& demand) const {
    const auto gauge = least(demand, [&](const Room& room) { return room.safe_bytes(demand); });
    return gauge < first_pool_gauge ? nullptr : &snapshot_.pools[gauge - first_pool_gauge];
}

void MeasuredRoom::book(const Demand& demand) {
    for_each_gauge(snapshot_, pool_for(demand), [&](std::size_t gauge) {
        for (const auto part : {&Room::opportunistic_bytes, &Room::guaranteed_bytes, &Room::slack_bytes})
            rooms_[gauge].*part -= demand.total_bytes();
    });
}

}  // namespace cgwarden::policy
