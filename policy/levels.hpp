// What is watched between samples, and how much room is left by the counters that are quick to read.
#pragma once

#include "policy/settings.hpp"
#include "policy/spare.hpp"

namespace cgwarden::policy {

/// One for each gauge that holds somebody to protect and somebody to take.
[[nodiscard]] std::vector<Level> levels_to_watch(const std::vector<Spare>& spares, const Snapshot& snapshot,
                                                 const Settings& settings, const History& history, const Load& load);

/// Whether a container that has just come or changed could alter the decision, or what has to be watched.
[[nodiscard]] bool is_worth_a_look(const Container& container, const std::vector<Level>& levels,
                                   std::int64_t headroom_bytes);

/// When the dying are next worth a look; empty if there are none.
[[nodiscard]] Count look_at_dying_in_ms(const History& history);

/// The least that is left of the level's room, given how much the host's unreclaimable memory has risen since.
[[nodiscard]] std::int64_t room_left_bytes(const Level& level, const Snapshot& snapshot, std::int64_t growth_bytes);

}  // namespace cgwarden::policy
