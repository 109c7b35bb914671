// Which of the guaranteed containers' page cache is in use.
//
// The kernel's active list cannot tell: old pages stay on it, and MGLRU leaves pages off it however often they are
// read. So cache is lent to batch work, and counts as in use once its owner misses it. Within a request it is lent a
// slice at a time, and the growers are held after each slice for long enough to see a miss.
#pragma once

#include "policy/history.hpp"

namespace cgwarden::policy {

struct CacheClaim {
    std::int64_t in_use_bytes = 0;
    std::int64_t untested_bytes = 0;  ///< The rest of the cache within its request.
    std::int64_t slice_bytes = 0;
};

/// All zero for a container that has been idle for a while.
[[nodiscard]] CacheClaim weigh_cache(const Container& container, const History& history);

/// At samples it learns who misses their cache. At any step it may hold the growers.
void plan_cache(const Snapshot& snapshot, History& history, Plan& plan);
void note_trim_outcome(const Action& action, bool succeeded, History& history);

}  // namespace cgwarden::policy
