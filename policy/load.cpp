#include "policy/load.hpp"

#include <algorithm>

namespace cgwarden::policy {
namespace {

/// Past any real size, yet far from overflow.
constexpr std::int64_t endless_bytes = std::int64_t{1} << 61;

Gauge make_gauge(std::int64_t capacity_bytes, std::int64_t used, std::int64_t promised_bytes, double threshold) {
    return {capacity_bytes, used, used - portion_bytes(capacity_bytes, threshold), promised_bytes - capacity_bytes};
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

double cores_used(const Container& container, const History& history) {
    const double measured = container.usage.cpu_percent.value_or(0) / 100;
    const auto hold = history.holds.find(container.instance);
    return hold == history.holds.end() ? measured : std::min(measured, hold->second.cores);
}

Load measure_load(const Snapshot& snapshot, const Settings& settings, const History& history) {
    return measure_load(snapshot, settings, history,
                        [&](const Container& container) { return history.ended_on_paper(container.instance); });
}

Load measure_load(const Snapshot& snapshot, const Settings& settings, const History& history,
                  const std::function<bool(const Container&)>& is_gone) {
    const Node& node = snapshot.node;
    Load load;
    std::int64_t used = 0;
    std::int64_t limits_bytes = 0;
    double vcores = 0;
    for (const Container& container : snapshot.containers) {
        if (is_gone(container)) {
            load.on_paper_bytes += memory_gain_bytes(container);
            continue;
        }
        const double cores = cores_used(container, history);
        ++load.containers;
        used += used_bytes(container);
        limits_bytes =
            std::min(endless_bytes, limits_bytes + container.profile->memory_limit_bytes.value_or(endless_bytes));
        load.cores_used += cores;
        vcores += container.share.vcores.value_or(cores * node.vcores / node.cores);
    }
    load.cores_surplus = (vcores - node.vcores) * node.cores / node.vcores;

    const double threshold = settings.preemption.memory;
    load.memory[node_gauge] = make_gauge(node.memory_capacity_bytes, used, limits_bytes, threshold);
    load.memory[host_gauge].excess_bytes = -endless_bytes;
    if (node.host_memory_bytes && node.host_memory_available_bytes) {
        const auto host_used = *node.host_memory_bytes - *node.host_memory_available_bytes - load.on_paper_bytes;
        const auto outside_bytes = std::max<std::int64_t>(0, host_used - used);
        load.memory[host_gauge] =
            make_gauge(*node.host_memory_bytes, host_used, limits_bytes + outside_bytes, threshold);
        // It is an estimate, so half of the headroom stays in hand.
        load.memory[host_gauge].returnable_bytes = std::min(
            node.host_memory_returnable_bytes.value_or(0), portion_bytes(*node.host_memory_bytes, (1 - threshold) / 2));
    }
    return load;
}

bool host_is_over_threshold(const Node& node, const Settings& settings) {
    return node.host_memory_bytes && node.host_memory_available_bytes &&
           *node.host_memory_bytes - *node.host_memory_available_bytes >
               portion_bytes(*node.host_memory_bytes, settings.preemption.memory);
}

std::int64_t reclaim_memory_bytes(const Load& load) { return std::max<std::int64_t>(0, -headroom_bytes(load)); }

std::int64_t headroom_bytes(const Load& load) {
    return -std::max(load.memory[node_gauge].excess_bytes, load.memory[host_gauge].excess_bytes);
}

}  // namespace cgwarden::policy
