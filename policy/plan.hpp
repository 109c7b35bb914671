// What the engine answers.
#pragma once

#include "policy/snapshot.hpp"

#include <algorithm>

namespace cgwarden::policy {

enum class Verb {
    set_weight,
    warn,
    terminate,
    kill,
    throttle,
    freeze,
    release,
    no_victim,
    rank,
    trim,
    pause,
    page_out
};
enum class Reason { shares, memory, cpu, queue, intra_queue, disk };

struct Action {
    Verb verb = Verb::no_victim;
    Reason reason = Reason::memory;
    Instance instance = 0;
    std::shared_ptr<const Profile> profile;  ///< Null for `no_victim`, and for the `rank` of a branch.
    std::string cgroup;                      ///< In a `rank`.
    std::string why;
    std::string pool;  ///< The name of the gauge that is short.
    Count memory_needed_bytes;
    Count memory_gain_bytes;
    Count memory_unreclaimable_bytes;
    Real cores_needed;
    Real cpu_percent;
    Real cpu_limit_cores;     ///< Empty in a `release` that lifts the limit altogether.
    Count cpu_weight_target;  ///< In a `terminate` or a `kill`, the weight that it needs in order to exit.
    Count deadline_in_ms;
    Count memory_low_bytes;
    std::string device;
    /// Both are empty in a `release` that lifts the limit on the device altogether.
    Count disk_read_limit_bytes_per_s;
    Count disk_write_limit_bytes_per_s;
};

[[nodiscard]] inline bool sends_signal(Verb verb) { return verb == Verb::terminate || verb == Verb::kill; }

/// Whether it only settles who comes first when something is short, or whose pages.
[[nodiscard]] inline bool is_ranking(Verb verb) {
    return verb == Verb::set_weight || verb == Verb::rank || verb == Verb::trim || verb == Verb::page_out;
}

/// A memory figure that the threshold applies to.
struct Gauge {
    std::string name;  ///< "node", "host", or a pool's cgroup.
    std::int64_t capacity_bytes = 0;
    std::int64_t used_bytes = 0;
    std::int64_t excess_bytes = 0;      ///< Above the threshold; negative below it.
    std::int64_t surplus_bytes = 0;     ///< How far the limits overshoot the capacity.
    std::int64_t returnable_bytes = 0;  ///< Counted as used, though the kernel can give it back.
    std::int64_t simulated_bytes = 0;   ///< Taken off the use for containers whose end is only simulated.
    std::int64_t outside_bytes = 0;     ///< The part of the use that is no container's.
    std::int64_t containers = 0;
    /// The use is the sum of the containers' readings, and not a counter of the kernel's.
    bool is_sum = false;
    std::int64_t cache_bytes = 0;  ///< The part of the use that is page cache.
    /// Cache that may yet prove to be in use, and the least of it that one container lends between two tests.
    std::int64_t untested_cache_bytes = 0;
    Count cache_slice_bytes = {};
};

/// Indexes of the gauges: the containers against `[node] memory`, the host as a whole, and then the pools.
inline constexpr std::size_t node_gauge = 0;
inline constexpr std::size_t host_gauge = 1;
inline constexpr std::size_t first_pool_gauge = 2;

struct Load {
    std::vector<Gauge> memory;
    std::vector<std::size_t> job_slots;  ///< Where the snapshot has the preemptable containers that count here.
    double cores_used = 0;
    double cores_surplus = 0;
    double host_cores_used = 0;
};

/// How far one gauge may rise before the decision could change.
struct Level {
    std::string gauge;
    std::int64_t room_bytes = 0;
    std::int64_t beyond_bytes = 0;  ///< From the level to the capacity.
    /// The gauge's quick counter as it stood, and how much of that was not counted as use.
    Count counter_bytes = {};
    std::int64_t cache_bytes = 0;
};

/// What to keep an eye on until the next step.
struct Alert {
    std::vector<Level> levels;
    Count look_in_ms;  ///< Whatever the levels do.
    /// Every container should be read soon, since a decision is coming that would have to wait for that.
    bool wants_survey = false;
    /// The containers whose cache batch work may be eating, to be read at each look.
    std::vector<Instance> lenders;
    std::int64_t host_cache_bytes = 0;  ///< That counts as used.
    /// The containers and services whose stalls on a disk should not wait for a sample. Empty for no change.
    std::optional<std::vector<Instance>> disk_users;
    std::vector<Instance> paused;
    std::vector<Instance> paging;  ///< Those of them whose memory and disk traffic move although they do not run.

    void look_within_ms(std::int64_t ms) { look_in_ms = std::min(ms, look_in_ms.value_or(ms)); }
};

/// Readings that are too old for the decision at hand.
struct Stale {
    std::vector<Instance> containers;  ///< With the pools that hold them.
    bool everybody = false;

    [[nodiscard]] bool any() const { return everybody || !containers.empty(); }
};

/// The last word to a caller in `admit`.
struct Ruling {
    Demand demand;  ///< `granted` says which way it went.
    std::string why_not;
};

struct Plan {
    /// Without the containers whose end is only simulated.
    Load load;
    /// If there are any, nothing has been decided: read them, and step again.
    Stale stale;
    std::vector<Action> actions;
    std::vector<Demand> demands;  ///< The leases and the callers, as they were judged.
    std::vector<Ruling> rulings;
    Alert alert;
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
