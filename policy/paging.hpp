// Meets a service's surge by pausing jobs and paging them out, where there is swap.
#pragma once

#include "policy/settings.hpp"
#include "policy/spare.hpp"

namespace cgwarden::policy {

/// Whether a shortage on the gauge can be left to paging: batch work is not the cause, swap has room, and half of the
/// headroom is still there.
[[nodiscard]] bool paging_will_do(const Spare& spare, const Gauge& memory, const Snapshot& snapshot,
                                  const Settings& settings, const History& history);

/// Pages out a piece at a time, and resumes the jobs that fit again.
void plan_paging(const std::vector<Spare>& spares, const Snapshot& snapshot, const Settings& settings, History& history,
                 Plan& plan);

/// How far the gauge may rise before paging might have to begin; empty if it never would.
[[nodiscard]] Count room_until_paging_bytes(const Spare& spare, const Node& node);

/// A job that could not be paged out is not tried again.
void note_paging_outcome(const Action& action, bool succeeded, History& history);

}  // namespace cgwarden::policy
