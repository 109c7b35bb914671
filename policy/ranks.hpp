// Carries the order of services and batch work up the tree, since the kernel ranks a cgroup only among its siblings.
#pragma once

#include "policy/history.hpp"

namespace cgwarden::policy {

/// Asks for `memory.low` on guaranteed work and its ancestors, and for the branches of batch work to yield.
void plan_ranks(const Snapshot& snapshot, History& history, Plan& plan);

/// The branches that hold only containers, and some batch work among them. Ranks depend on no other's readings.
[[nodiscard]] std::set<std::string_view> closed_branches_above_batch(const Snapshot& snapshot);

/// The cgroup in which the batch container yields the CPU to everything else; empty if there is none.
[[nodiscard]] std::optional<std::string_view> yields_within(const Container& batch, const History& history);

}  // namespace cgwarden::policy
