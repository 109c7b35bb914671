// What the policy carries from one snapshot to the next.
#pragma once

#include "policy/plan.hpp"

namespace cgwarden::policy {

/// A container that has been told to end.
struct Ending {
    Reason reason = Reason::memory;
    std::int64_t deadline_ms = 0;
    Levels hard_line_bytes{};
    std::int64_t gain_bytes = 0;  ///< The most that it was seen to hold.
    Count killed_ms;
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

struct History {
    std::int64_t cpu_streak = 0;
    std::int64_t calm_streak = 0;
    bool said_no_memory_victim = false;
    bool said_no_cpu_victim = false;
    std::map<Instance, Ending> endings;
    std::map<Instance, Hold> holds;
    std::map<Instance, std::int64_t> warned_ms;
    std::map<Instance, WeightOffer> weight_offers;
    /// By id, to know a victim that its restart policy has brought back.
    std::map<std::string, std::int64_t> ended_ms;

    [[nodiscard]] bool ended_on_paper(Instance instance) const {
        const auto ending = endings.find(instance);
        return ending != endings.end() && ending->second.on_paper;
    }
};

}  // namespace cgwarden::policy
