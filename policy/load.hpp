// How full the node and its pools are, and how far they are over-allocated.
#pragma once

#include "policy/history.hpp"
#include "policy/settings.hpp"

#include <functional>

namespace cgwarden::policy {

/// The kernel's counters are each batched per CPU, and drift apart by about this much.
inline constexpr std::int64_t drift_bytes = 4 * mebibyte;

[[nodiscard]] std::int64_t portion_bytes(std::int64_t bytes, double fraction);

/// What ending a container gives back. Of shared memory that may outlive it, only the growth counts.
[[nodiscard]] std::int64_t memory_gain_bytes(const Container& container, std::size_t gauge = host_gauge);

/// Its use, with pages that are still on their way to swap; or what that would be if a simulated pause were real.
[[nodiscard]] std::int64_t resident_bytes(const Container& container, const History& history);

/// Measured use, but no more than the policy has allowed, whether or not that was carried out.
[[nodiscard]] double cores_used(const Container& container, const History& history);

/// With an empty history, the load as measured.
[[nodiscard]] Load measure_load(const Snapshot& snapshot, const Settings& settings, const History& history);

/// As it would be without the containers that `is_gone` picks.
[[nodiscard]] Load measure_load(const Snapshot& snapshot, const Settings& settings, const History& history,
                                const std::function<bool(const Container&)>& is_gone);

[[nodiscard]] std::optional<std::size_t> find_gauge(const Load& load, std::string_view name);

/// `cache_bytes` of what is available count as used.
[[nodiscard]] bool host_is_over_threshold(const Node& node, const Settings& settings, std::int64_t cache_bytes);

/// Whether over that part of the host's cores is taken: by containers, by anything else, or by the hypervisor.
[[nodiscard]] inline bool is_host_busy(const Node& node, const Load& load, double part) {
    return node.host_cores_used && load.host_cores_used > node.host_cores * part;
}

/// What has to be freed: the use above the threshold, but no more than the limits overshoot. Negative for room.
[[nodiscard]] inline std::int64_t shortage_bytes(const Gauge& memory) {
    return std::min(memory.excess_bytes, memory.surplus_bytes);
}

/// All use above the threshold, on the node or the host, whichever has more.
[[nodiscard]] std::int64_t reclaim_memory_bytes(const Load& load);

/// The room left under the threshold on the fuller of those two; negative above it.
[[nodiscard]] std::int64_t headroom_bytes(const Load& load);

/// The same for the fullest gauge of all.
[[nodiscard]] std::int64_t least_headroom_bytes(const Load& load);

}  // namespace cgwarden::policy
