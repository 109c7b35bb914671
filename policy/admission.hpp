// Admission: who gets room, and how waiting guaranteed work makes some.
#pragma once

#include "policy/history.hpp"
#include "policy/settings.hpp"

namespace cgwarden::policy {

struct Verdict {
    enum class Kind { grant, wait, never };
    Kind kind = Kind::grant;
    std::string why_not;
    /// Whether preemption between queues could win it the room. If not, it must cost nobody anything.
    bool takes_from_queues = false;
};

/// Judges the demands as one batch, so that no two grants share room.
[[nodiscard]] std::vector<Verdict> judge_demands(const Snapshot& snapshot, const Bookings& bookings,
                                                 const Settings& settings, const History& history);

/// What is left over once the dying have gone and the waiting demands that then fit have been granted. Empty if none
/// does.
[[nodiscard]] Count room_beyond_demands_bytes(const Snapshot& snapshot, const Settings& settings,
                                              const History& history);

void plan_room_for_guaranteed(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan);

}  // namespace cgwarden::policy
