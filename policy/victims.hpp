// Who may be preempted, in which order, and how few of them will do.
#pragma once

#include "policy/growth.hpp"

#include <functional>

namespace cgwarden::policy {

struct Candidate {
    const Container* container;
    double gain;  ///< In the unit of the need: bytes or cores.
    double over_request;
    Blame blame = {};
    bool came_back = false;
};
using Candidates = std::vector<Candidate>;

/// The one gate that every victim of every kind of preemption passes.
[[nodiscard]] bool may_be_victim(const Container& container, const History& history);

/// Whether the kernel's OOM killer should go for it first too, in case the agent is not there to act.
[[nodiscard]] bool is_preemptable(const Profile& profile);

/// What stays the same when a container is started again, as its id does not under kubelet.
[[nodiscard]] std::string workload_of(const Profile& profile);

[[nodiscard]] bool is_newer(const Container& one, const Container& other);

/// Every possible victim that `weigh` gives a gain, first to go first.
[[nodiscard]] Candidates line_up(const Snapshot& snapshot, const History& history,
                                 const std::function<Candidate(const Container&)>& weigh);

[[nodiscard]] Candidates line_up_for_memory(const Snapshot& snapshot, const History& history,
                                            std::size_t gauge = host_gauge);

/// Takes from the front until the need is met, then spares those whom later picks made unnecessary.
[[nodiscard]] Candidates pick_victims(const Candidates& line, double need);

/// Whether it is growing, or has come back after being ended.
[[nodiscard]] inline bool is_at_fault(const Candidate& victim) { return victim.blame.is_growing || victim.came_back; }

/// What those of them that are still growing have lately added, in bytes.
[[nodiscard]] std::int64_t growth_of(const Candidates& victims);

/// Where blameless victims would only postpone the shortage, one of their priority that frees far more takes their
/// place.
[[nodiscard]] Candidates prefer_lasting_relief(const Candidates& line, const Candidates& victims, double coming_need);

}  // namespace cgwarden::policy
