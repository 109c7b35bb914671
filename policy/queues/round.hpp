// Whom one round of fairness selects: between queues, and inside them.
#pragma once

#include "policy/queues/usage.hpp"

namespace cgwarden::policy {

struct Selection {
    const Container* container;
    Reason reason;
    std::string why;
};

[[nodiscard]] std::vector<Selection> select_round(const Snapshot& snapshot, const std::vector<Demand>& demands,
                                                  const Settings& settings, const History& history);

/// All that a leaf would give to other queues over any number of rounds.
[[nodiscard]] std::int64_t yieldable_bytes(std::size_t leaf, const QueueUsages& usages, const Settings& settings,
                                           const History& history);

}  // namespace cgwarden::policy
