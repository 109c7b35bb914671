// What the policy carries from one snapshot to the next.
#pragma once

#include "policy/plan.hpp"

#include <unordered_map>

namespace cgwarden::policy {

/// A container that has been told to end.
struct Ending {
    Reason reason = Reason::memory;
    std::int64_t deadline_ms = 0;
    /// Where patience ends: first with its grace, and after the kill with its dying.
    Levels hard_line_bytes{};
    std::int64_t gain_bytes = 0;  ///< The most that it has held since the host last had room.
    Count killed_ms;
    std::int64_t used_at_kill_bytes = 0;
    /// It was killed, yet cannot be counted on to free its memory in time.
    bool stuck = false;
    Count gone_ms;
    /// Nobody carried the decision out (observe mode, replay), so it is treated as gone.
    bool on_paper = false;
};

/// A container whose CPU is held back. Zero cores means frozen.
struct Hold {
    double cores = 0;
};

struct WeightOffer {
    std::int64_t target = 0;
    std::int64_t weight_then = 0;
    bool operator==(const WeightOffer&) const = default;
};

/// How one container's memory has moved.
struct Trend {
    std::int64_t earlier_bytes = 0;  ///< At the mark before the last.
    std::int64_t last_bytes = 0;
    double average_bytes = 0;
};

struct Trends {
    Count marked_ms;
    std::unordered_map<Instance, Trend> by_instance;
};

/// How far one cgroup's weighted children are lifted, to hold their own against the others.
struct Lift {
    double per_core = 0;  ///< The weight that a core's worth of memory gets; 0 for no lift.
    /// The most that was needed since `needed_ms`, which is when all of it last was.
    double peak_per_core = 0;
    std::int64_t needed_ms = 0;
    Count changed_ms;
    std::int64_t patience_ms = 0;
};

struct History {
    std::int64_t cpu_streak = 0;
    std::int64_t calm_streak = 0;
    bool said_no_memory_victim = false;
    bool said_no_cpu_victim = false;
    std::map<Instance, Ending> endings;
    std::map<Instance, Hold> holds;
    std::map<Instance, std::int64_t> warned_ms;
    std::map<Instance, WeightOffer> weight_offers;
    /// By the parent's path.
    std::map<std::string, Lift, std::less<>> lifts;
    /// Idle containers that still go by an earlier lift, with that lift.
    std::map<Instance, double> earlier_lifts;
    Trends trends;
    /// By `workload_of`, to know a victim that its restart policy has brought back.
    std::map<std::string, std::int64_t> ended_ms;

    [[nodiscard]] bool ended_on_paper(Instance instance) const {
        const auto ending = endings.find(instance);
        return ending != endings.end() && ending->second.on_paper;
    }
};

}  // namespace cgwarden::policy
