// What the engine carries from one snapshot to the next.
#pragma once

#include "policy/plan.hpp"

#include <algorithm>
#include <set>

namespace cgwarden::policy {

/// How long a container that the kernel would not hold back is left alone.
inline constexpr std::int64_t hold_retry_pause_ms = 60'000;

/// A container that has been told to end.
struct Ending {
    Reason reason = Reason::memory;
    std::int64_t deadline_ms = 0;
    /// For each gauge that holds it, the use at which its grace ends or, after the kill, its credit.
    std::map<std::string, std::int64_t> hard_line_bytes;
    std::int64_t gain_bytes = 0;  ///< The most that it has held since those gauges last had room.
    Count killed_ms;
    std::int64_t used_at_kill_bytes = 0;
    /// It was killed, yet cannot be counted on to free its memory in time.
    bool stuck = false;
    bool kill_failed = false;
    Count gone_ms;
    std::int64_t cpu_time_ms = 0;  ///< The work that is lost with it.
    /// Nobody carried the decision out (observe mode, replay), so it is treated as gone.
    bool simulated = false;
};

/// How a container is held back.
struct Hold {
    bool frozen = false;
    double cpu_limit_cores = 0;
    /// Its use under this hold, over about a second, since a shorter time shows only a part of a quota period.
    double average_cores = 0;
};

/// A job that is frozen until there is memory for it.
struct Pause {
    std::int64_t since_ms = 0;
    std::int64_t began_with_bytes = 0;
    bool is_lifted = false;        ///< By somebody else.
    std::int64_t paged_bytes = 0;  ///< What the kernel has been asked to page out.
    bool is_paging = false;
    std::int64_t next_piece_ms = 0;
};

/// How an opportunistic container has lately fared.
struct Course {
    Count active_ms;
    Count grown_ms;
    std::int64_t grown_bytes = 0;
    Count resumed_ms;
    std::int64_t paged_out_from_bytes = 0;  ///< In its last pause; 0 if it was not.
    bool refuses_paging = false;
    std::int64_t made_up_ms = 0;  ///< When it will have run for as long as it has been paused.
    std::int64_t exempt_until_ms = 0;
    std::int64_t paused_ms = 0;  ///< In the pauses that are over.
};

/// Room that has been granted, and that no container has taken over yet.
struct Lease {
    Demand demand;
    std::int64_t until_ms = 0;
    /// Only a container that came after the grant can be the one that it was for.
    Instance last_instance_before = 0;
};

/// Claims on memory that the containers' use does not show.
struct Bookings {
    std::vector<Demand> demands;  ///< The leases, and those who wait.
    /// Containers that have taken a lease over, and until when they may still be growing into it.
    std::map<Instance, std::int64_t> warming_until_ms = {};
};

/// The strongest of the measures that are in force on a container.
enum class State { running, throttled, frozen, paused, terminating, killed };

struct WeightOffer {
    std::int64_t target = 0;
    std::int64_t weight_then = 0;
    Count retry_ms = {};
};

/// How one container's memory has moved.
struct Trend {
    Instance instance = 0;
    std::int64_t earlier_bytes = 0;  ///< At the mark before the last.
    std::int64_t last_bytes = 0;
    double average_bytes = 0;
};

struct Trends {
    Count marked_ms;
    std::vector<Trend> by_instance;  ///< Sorted.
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

/// What has been asked of one cgroup, beyond a container's weight.
struct Rank {
    std::int64_t memory_low_bytes = 0;
    bool yields = false;
    bool is_container = false;
};

/// What is known of how a guaranteed container uses its page cache.
struct CacheUse {
    // At the last sample.
    std::int64_t cache_bytes = 0;
    std::int64_t usage_bytes = 0;
    std::int64_t refault_bytes = 0;
    Count breaches;
    // Sums that fade within seconds: cache that it has lost, and what it has had to read again.
    double lost_bytes = 0;
    double missed_bytes = 0;
    double usual_missed_bytes = 0;  ///< While it loses nothing.

    std::int64_t in_use_bytes = 0;
    std::int64_t known_until_ms = 0;
    std::int64_t active_until_ms = 0;

    std::int64_t host_used_at_trim_bytes = 0;
    bool refuses_trims = false;
};

/// How long a container waits for each disk operation when batch work is not to blame.
struct UsualWait {
    double percent_per_operation = 0;
    std::int64_t known_until_ms = 0;
    bool is_own_doing = false;  ///< Slowing batch work did not shorten it.
    bool is_counted = false;    ///< Where its operations are not, this is its whole stall.
};

/// How batch work is being slowed on one disk.
struct Brake {
    /// For each container, device and direction; 0 for none.
    std::int64_t limit_bytes_per_s = 0;
    std::int64_t harmful_bytes_per_s = 0;
    double busy_operations_per_s = 0;  ///< What guaranteed work asked of the disk around the last cut.
    bool has_helped = false;           ///< A cut has ended the harm, and not only lessened it.
    bool saw_harm = false;             ///< At the last sample.

    /// The last cut, until it has been judged: for whom it was made, and how long that one waited before it.
    Instance complainant = 0;
    double wait_before = 0;
    std::int64_t samples_judged = 0;

    std::int64_t harmed_ms = 0;
    std::int64_t raised_ms = 0;  ///< To a rate that may do harm.
    std::int64_t felt_ms = 0;
    std::int64_t needed_ms = 0;  ///< When guaranteed work last used the disk.
    std::int64_t relapses = 0;
    std::int64_t relapses_after_release = 0;
};

struct DiskLimit {
    std::string disk;
    std::int64_t bytes_per_s = 0;
};

struct History {
    std::int64_t now_ms = 0;
    std::int64_t cpu_streak = 0;
    double reclaim_cpu = 0;  ///< In the step that ends a streak.
    std::int64_t calm_streak = 0;
    std::int64_t busy_ms = 0;  ///< The last sample that was not calm.
    Count sampled_ms;
    std::int64_t sample_span_ms = 0;              ///< From the sample before.
    std::set<std::string> said_no_memory_victim;  ///< By gauge.
    bool said_no_cpu_victim = false;

    // What has been decided, and how much of it has been carried out.
    std::map<Instance, Ending> endings;
    std::map<Instance, Verb> signals_sent;
    std::map<Instance, Hold> holds;
    std::map<Instance, Hold> holds_in_force;
    /// Containers that the kernel would not hold back, and when to try again.
    std::map<Instance, std::int64_t> hold_retry_ms;

    std::map<Instance, Pause> pauses;
    std::set<Instance> pauses_in_force;
    std::map<Instance, Course> courses;
    std::map<std::string, std::int64_t> crowded_ms;  ///< By gauge: when jobs last had to wait for lack of room.
    /// By gauge, and then by the time of a recent sample: the use that is not batch work's.
    std::map<std::string, std::map<std::int64_t, std::int64_t>> others_marks_bytes;
    /// What has really been done to jobs, in all: the pauses that are over, and the CPU time of the ended.
    std::int64_t paused_ms = 0;
    std::int64_t cpu_time_lost_ms = 0;

    /// Growers that are held while somebody's cache is tested, and until when.
    std::map<Instance, std::int64_t> tests_until_ms;
    std::map<Instance, CacheUse> caches;
    Count breached_ms;  ///< When the kernel last took from an active workload under its `memory.low`.
    Count batch_cache_allowed_bytes;
    std::map<std::string, Rank, std::less<>> ranks;  ///< By cgroup.
    Count batch_seen_ms;

    std::map<Instance, UsualWait> usual_waits;
    std::map<std::string, Brake> brakes;                               ///< By disk.
    std::map<Instance, std::map<std::string, DiskLimit>> disk_limits;  ///< And then by device.
    std::map<Instance, std::set<std::string>> devices_limited;         ///< Those of the limits that are in force.

    std::vector<Lease> leases;
    Bookings bookings;
    std::set<std::int64_t> answered_tickets;

    std::map<Instance, std::int64_t> warned_ms;
    std::map<Instance, WeightOffer> weight_offers;
    /// By the parent's path.
    std::map<std::string, Lift, std::less<>> lifts;
    /// Idle containers that still go by an earlier lift, with that lift.
    std::map<Instance, double> earlier_lifts;
    Trends trends;
    /// By `workload_of`, to know a victim that its restart policy has brought back.
    std::map<std::string, std::int64_t> ended_ms;

    [[nodiscard]] bool ended_in_simulation(Instance instance) const {
        const auto ending = endings.find(instance);
        return ending != endings.end() && ending->second.simulated;
    }
    [[nodiscard]] bool is_dying(const Container& container) const { return signals_sent.contains(container.instance); }
    [[nodiscard]] bool is_slowed_on_disk(Instance instance) const { return devices_limited.contains(instance); }
    [[nodiscard]] bool is_paged_out(Instance instance) const {
        const auto pause = pauses.find(instance);
        return pause != pauses.end() && pause->second.paged_bytes > 0;
    }
    [[nodiscard]] const Course& course_of(Instance instance) const {
        static const Course unknown;
        const auto course = courses.find(instance);
        return course == courses.end() ? unknown : course->second;
    }
    /// What remains when nothing that was decided is taken to have happened.
    [[nodiscard]] History without_decisions() const {
        History facts;
        facts.now_ms = now_ms;
        facts.caches = caches;
        return facts;
    }
    [[nodiscard]] State state_of(Instance instance) const {
        if (const auto signal = signals_sent.find(instance); signal != signals_sent.end())
            return signal->second == Verb::kill ? State::killed : State::terminating;
        if (pauses_in_force.contains(instance)) return State::paused;
        const auto hold = holds_in_force.find(instance);
        if (hold == holds_in_force.end()) return is_slowed_on_disk(instance) ? State::throttled : State::running;
        return hold->second.frozen ? State::frozen : State::throttled;
    }
};

/// Drops the entries of containers that have gone.
template <class Value>
void keep_present(std::map<Instance, Value>& entries, const Snapshot& snapshot) {
    if (entries.empty()) return;
    std::map<Instance, Value> kept;
    for (std::size_t index = 0; index < snapshot.listed_count(); ++index)
        kept.insert(entries.extract(snapshot.listed(index).instance));
    entries = std::move(kept);
}

}  // namespace cgwarden::policy
