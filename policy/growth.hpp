// Who is causing a shortage of memory.
#pragma once

#include "policy/history.hpp"

namespace cgwarden::policy {

/// Notes every container's memory. Call it for samples only, after deciding, so that a replay sees the same growth.
void mark_memory(const Snapshot& snapshot, Trends& trends);

struct Growth {
    std::int64_t recent_bytes = 0;   ///< Since about the last sample.
    std::int64_t lasting_bytes = 0;  ///< In about the last minute.
    bool is_new = false;             ///< It has come since the last sample.

    [[nodiscard]] bool goes_on() const;
};

[[nodiscard]] Growth growth_of(const Container& container, const History& history);

struct Blame {
    bool is_growing = false;
    /// What it has lately added; 0 if that is no real part of the shortage.
    std::int64_t grown_bytes = 0;
};

/// What the containers on the gauge have just added, which is the best guess at what they add next.
[[nodiscard]] std::int64_t recent_growth_bytes(const Snapshot& snapshot, const History& history, std::size_t gauge);

/// One for each of the snapshot's containers. Growth is weighed against that of others on the same gauge.
[[nodiscard]] std::vector<Blame> assign_blame(const Snapshot& snapshot, const History& history, std::size_t gauge);

}  // namespace cgwarden::policy
