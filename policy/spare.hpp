// The memory that the others leave to batch work on each gauge, and who is using it up.
#pragma once

#include "policy/history.hpp"

namespace cgwarden::policy {

struct Spare {
    std::vector<const Container*> jobs;
    std::int64_t room_bytes = 0;   ///< Under the threshold; negative above it.
    std::int64_t total_bytes = 0;  ///< That room, and what the jobs hold.
    /// The last of the room, which pauses keep free so that a freeze lands before the threshold.
    std::int64_t margin_bytes = 0;
    std::int64_t others_bytes = 0;  ///< What is not the jobs', without page cache.
    std::int64_t surge_bytes = 0;   ///< How much that has risen in the last few seconds.
};

/// One for each gauge. A gauge that can never be short, since the limits on it fit, has no jobs.
[[nodiscard]] std::vector<Spare> measure_spare(const Snapshot& snapshot, const History& history, const Load& load);

/// Notes how the jobs and the others have moved. Call it for samples only, after deciding.
void mark_spare(const std::vector<Spare>& spares, const Snapshot& snapshot, const Load& load, History& history);

/// Whether it has lately come, grown or used the CPU, and so may yet finish.
[[nodiscard]] bool is_at_work(const Container& job, const History& history);

}  // namespace cgwarden::policy
