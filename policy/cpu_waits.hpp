// Which guaranteed work waits for cores that batch work is on, and how much room those cores have.
#pragma once

#include "policy/history.hpp"

namespace cgwarden::policy {

struct Shortfall {
    double cores = 0;
    const Container* worst = nullptr;
    std::set<Instance> culprits;
};

/// Counts only those whose cores are busier than `threshold`, and who do not outrank the batch work there.
[[nodiscard]] Shortfall measure_shortfall(const Snapshot& snapshot, const History& history, const Load& load,
                                          double threshold);

/// What is left under that part of the cores that the container may run on; negative above it.
[[nodiscard]] double cores_left_for(const Container& container, double part, const Snapshot& snapshot,
                                    const History& history, const Load& load);

}  // namespace cgwarden::policy
