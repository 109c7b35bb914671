// From memory requests to CPU weights.
#pragma once

#include "policy/history.hpp"
#include "policy/settings.hpp"

namespace cgwarden::policy {

inline constexpr std::int64_t lowest_weight = 1;
inline constexpr std::int64_t default_weight = 100;
inline constexpr std::int64_t weight_per_core = default_weight;
inline constexpr std::int64_t highest_weight = 10'000;

[[nodiscard]] double cores_entitled(std::int64_t request_bytes, const ShareSettings& settings);

/// Siblings scale down together once the largest would pass the kernel's maximum.
[[nodiscard]] std::int64_t weight_for(double cores, double largest_sibling_cores);

/// Whether the weight is the agent's to set, and it has a reason to.
[[nodiscard]] bool has_weight_target(const Profile& profile);

/// Fills in each container's `share`. A sample also moves the lifts.
void assign_shares(Snapshot& snapshot, const ShareSettings& settings, History& history);

/// Asks for each wrong weight once, and again if the weight or its target moves.
void plan_weights(const Snapshot& snapshot, History& history, Plan& plan);

}  // namespace cgwarden::policy
