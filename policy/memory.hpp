// Preemption for memory.
#pragma once

#include "policy/settings.hpp"
#include "policy/spare.hpp"
#include "policy/victims.hpp"

namespace cgwarden::policy {

struct Shortage {
    std::size_t gauge = node_gauge;
    std::int64_t need_bytes = 0;  ///< Beyond what the dying will free.
    Candidates victims = {};
};

/// Inner pools first, since their victims help the pools around them too.
[[nodiscard]] std::vector<Shortage> find_shortages(const std::vector<Spare>& spares, const Snapshot& snapshot,
                                                   const Settings& settings, const History& history, const Load& load);

void plan_memory(const std::vector<Shortage>& shortages, const Snapshot& snapshot, const Settings& settings,
                 History& history, Plan& plan);

}  // namespace cgwarden::policy
