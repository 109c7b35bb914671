// Has growing jobs take turns when they would not all fit.
//
// The jobs line up, nearest their request first. Each goes on if the room holds what it and those ahead of it may still
// add. The others are paused, so that memory goes to finishing some jobs and not to leaving all of them half done.
#pragma once

#include "policy/settings.hpp"
#include "policy/spare.hpp"

namespace cgwarden::policy {

/// Leaves jobs that have been paged out alone.
void plan_turns(const std::vector<Spare>& spares, const Snapshot& snapshot, const Settings& settings, History& history,
                Plan& plan);

/// How far the gauge may rise before the turns have to be looked at; empty if no jobs could take any.
[[nodiscard]] Count room_until_turns_bytes(const Spare& spare, const Gauge& memory, const Settings& settings,
                                           const History& history);

}  // namespace cgwarden::policy
