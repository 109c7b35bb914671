// What the engine makes of a snapshot, for those who only look.
#pragma once

#include "policy/engine.hpp"
#include "policy/growth.hpp"
#include "policy/queues/usage.hpp"
#include "policy/shares.hpp"

namespace cgwarden::policy {

struct NodeSummary {
    std::int64_t memory_used_bytes = 0;
    std::int64_t memory_headroom_bytes = 0;
    std::int64_t host_cache_in_use_bytes = 0;
    double cpu_used = 0;
    std::int64_t cpu_streak = 0;
    std::int64_t reclaim_memory_bytes = 0;
    double reclaim_cpu = 0;
    std::int64_t containers = 0;
    std::int64_t paused_containers = 0;
    std::int64_t paused_ms = 0;
    std::int64_t cpu_time_lost_ms = 0;
    std::int64_t dropped_records = 0;  ///< For the reporter to fill in.
};

struct PoolSummary {
    std::int64_t memory_used_bytes = 0;
    std::int64_t memory_headroom_bytes = 0;
    std::int64_t containers = 0;
    bool watched = false;
};

struct Treatment {
    State state = State::running;
    Share share;
    std::int64_t memory_cache_in_use_bytes = 0;
    Count memory_low_target_bytes = {};
    std::int64_t paused_ms = 0;
};

struct Standing {
    Count victim_rank;
    Blame blame = {};
};

[[nodiscard]] NodeSummary summarise(const Load& load, const History& history, const Node& node);

/// With the load as measured, whatever has been simulated.
[[nodiscard]] NodeSummary summarise(const Snapshot& snapshot, const Engine& engine);

[[nodiscard]] bool holds_much_memory(const Usage& service, const Node& node);

/// Whether a service that no rule names holds enough of the node to be reported.
[[nodiscard]] bool is_worth_listing(const Usage& service, const Node& node);

/// It holds copies, so another thread can work its figures out.
struct Overview {
    Snapshot snapshot = {};
    Engine engine = Engine({});
    std::vector<Demand> demands = {};  ///< With the leases.

    /// These two have an entry for each that the snapshot lists.
    [[nodiscard]] std::vector<Treatment> treatments() const;
    [[nodiscard]] std::vector<Standing> standings() const;

    [[nodiscard]] std::vector<PoolSummary> pool_summaries() const;
    [[nodiscard]] std::vector<QueueStatistics> queues() const {
        return queue_statistics(snapshot, demands, engine.settings());
    }
};

}  // namespace cgwarden::policy
