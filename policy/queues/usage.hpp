// What each queue holds and wants in one snapshot.
#pragma once

#include "policy/history.hpp"
#include "policy/settings.hpp"

namespace cgwarden::policy {

/// A parent's figures are its children's, summed. Only leaves list members.
struct QueueUsage {
    std::int64_t guarantee_bytes = 0;
    std::int64_t maximum_bytes = 0;
    std::int64_t used_bytes = 0;  ///< Requests and leases.
    std::int64_t pending_bytes = 0;
    std::int64_t pending_containers = 0;
    std::vector<const Container*> containers;
    std::vector<const Demand*> demands;
};

struct QueueUsages {
    std::vector<QueueUsage> queues;  ///< In the order of the tree.
    std::int64_t unqueued_bytes = 0;
};

[[nodiscard]] QueueUsages measure_queues(const Snapshot& snapshot, const std::vector<Demand>& demands,
                                         const Settings& settings, const History& history);

/// The node's memory less all requests and leases.
[[nodiscard]] std::int64_t unbooked_bytes(const QueueUsages& usages, const Node& node);

/// A queue's statistics, in percent where the name does not say otherwise.
struct QueueStatistics {
    std::string name;
    std::string path;
    std::string node_label;
    std::set<std::string> labels;
    std::map<std::string, QueueColumn> columns;
    bool preemptable = true;
    double capacity = 0;
    double max_capacity = 0;
    double absolute_capacity = 0;
    double absolute_max_capacity = 0;
    double used_capacity = 0;
    double absolute_used_capacity = 0;
    std::int64_t guarantee_bytes = 0;
    std::int64_t used_bytes = 0;
    std::int64_t available_bytes = 0;
    std::int64_t pending_bytes = 0;
    std::int64_t applications = 0;
    std::int64_t containers = 0;
    std::int64_t pending_containers = 0;
};

[[nodiscard]] std::vector<QueueStatistics> queue_statistics(const Snapshot& snapshot,
                                                            const std::vector<Demand>& demands,
                                                            const Settings& settings);

using BytesByUser = std::map<std::string_view, std::int64_t>;

/// Requests and leases. Those who only wait are there too, with nothing.
[[nodiscard]] BytesByUser held_by_users(const QueueUsage& usage);

/// What one user may hold in the queue however idle it is.
[[nodiscard]] std::int64_t user_ceiling_bytes(const Queue& queue, const QueueUsage& usage);

/// One user's fair part of the queue when `users` of them compete.
[[nodiscard]] std::int64_t user_limit_bytes(const Queue& queue, const QueueUsage& usage, std::size_t users,
                                            const Settings& settings);

}  // namespace cgwarden::policy
