// The ideal allocation: how the node would be divided among the queues if it could be done afresh.
#pragma once

#include "policy/queues/usage.hpp"

namespace cgwarden::policy {

struct Ideal {
    std::int64_t bytes = 0;
    std::int64_t wanted_bytes = 0;       ///< Used, and pending as far as it may be served.
    std::int64_t untouchable_bytes = 0;  ///< Above the guarantee, but exempt from preemption.
};

/// In the order of the tree.
[[nodiscard]] std::vector<Ideal> ideal_allocation(const QueueTree& tree, const QueueUsages& usages,
                                                  std::int64_t capacity_bytes);

}  // namespace cgwarden::policy
