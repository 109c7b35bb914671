// How full the node is, and how far it is over-allocated.
#pragma once

#include "policy/history.hpp"
#include "policy/settings.hpp"

namespace cgwarden::policy {

[[nodiscard]] std::int64_t portion_bytes(std::int64_t bytes, double fraction);

/// What ending a container gives back. Shared memory may outlive it, so only its growth counts.
[[nodiscard]] std::int64_t memory_gain_bytes(const Container& container);

/// Measured use, but no more than the policy has allowed, whether or not that was carried out.
[[nodiscard]] double cores_used(const Container& container, const History& history);

/// With an empty history, the load as measured.
[[nodiscard]] Load measure_load(const Snapshot& snapshot, const Settings& settings, const History& history);

/// All use above the threshold, on the gauge where that is more.
[[nodiscard]] std::int64_t reclaim_memory_bytes(const Load& load);

/// The room left under the threshold on the fuller gauge; negative above it.
[[nodiscard]] std::int64_t headroom_bytes(const Load& load);

}  // namespace cgwarden::policy
