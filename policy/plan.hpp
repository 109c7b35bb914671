// What the policy answers.
#pragma once

#include "policy/snapshot.hpp"

#include <array>

namespace cgwarden::policy {

enum class Verb { set_weight, warn, terminate, kill, throttle, freeze, release, no_victim };
enum class Reason { shares, memory, cpu, queue, intra_queue };

struct Action {
    Verb verb = Verb::no_victim;
    Reason reason = Reason::memory;
    Instance instance = 0;
    std::shared_ptr<const Profile> profile;  ///< Null for `no_victim`.
    std::string why;
    Count memory_needed_bytes;
    Count memory_gain_bytes;
    Count memory_unreclaimable_bytes;
    Real cores_needed;
    Real cpu_percent;
    Real cpu_limit_cores;     ///< Empty in a `release` that lifts the limit altogether.
    Count cpu_weight_target;  ///< In a `terminate` or a `kill`, the weight that it needs in order to exit.
    Count deadline_in_ms;
};

/// One of the two memory figures that the threshold applies to.
struct Gauge {
    std::int64_t capacity_bytes = 0;
    std::int64_t used_bytes = 0;
    std::int64_t excess_bytes = 0;      ///< Above the threshold; negative below it.
    std::int64_t surplus_bytes = 0;     ///< How far the limits overshoot the capacity.
    std::int64_t returnable_bytes = 0;  ///< Counted as used, though the kernel can give it back.
};

/// Indexes of the gauges: the containers against `[node] memory`, and the host as a whole.
inline constexpr std::size_t node_gauge = 0;
inline constexpr std::size_t host_gauge = 1;
inline constexpr std::array<std::size_t, 2> both_gauges{node_gauge, host_gauge};

/// A level of use for each gauge.
using Levels = std::array<std::int64_t, 2>;

struct Load {
    std::array<Gauge, 2> memory;
    std::int64_t on_paper_bytes = 0;  ///< Taken off the host's use for containers ended only on paper.
    double cores_used = 0;
    double cores_surplus = 0;
    std::int64_t containers = 0;
};

struct Plan {
    /// Without the containers that were ended only on paper.
    Load load;
    std::int64_t cpu_streak = 0;
    double reclaim_cpu = 0;
    std::vector<Action> actions;
};

[[nodiscard]] inline Action action_on(const Container& container, Verb verb, Reason reason) {
    Action action;
    action.verb = verb;
    action.reason = reason;
    action.instance = container.instance;
    action.profile = container.profile;
    action.memory_unreclaimable_bytes = container.usage.memory_unreclaimable_bytes;
    action.cpu_percent = container.usage.cpu_percent;
    return action;
}

}  // namespace cgwarden::policy
