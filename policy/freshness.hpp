// Which readings a decision about memory may rest on.
//
// Nobody is ended on a reading from before the present look. The other containers' readings may be older, unless they
// could change the decision: the host's memory has moved in a way that they do not show, or the shortage is their sum
// and one of them is over a second old.
#pragma once

#include "policy/memory.hpp"

namespace cgwarden::policy {

[[nodiscard]] Stale find_stale_readings(const std::vector<Shortage>& shortages, const Snapshot& snapshot,
                                        const History& history, const Load& load);

/// Whether one of the levels may be reached with readings that would fail that rule.
[[nodiscard]] bool wants_survey(const std::vector<Level>& levels, const Snapshot& snapshot, const History& history,
                                const Load& load);

}  // namespace cgwarden::policy
