// The agent's answer to a command, read back into values.
#pragma once

#include "agent/records/fields.hpp"

namespace cgwarden {

struct ContainerView {
    policy::Profile profile;
    policy::Container container;
    Treatment treatment;
    Standing standing;

    /// "pod/name" under Kubernetes, and a short id until the name is known.
    [[nodiscard]] std::string title() const;
};

struct View {
    Start start;
    policy::Node node;
    NodeSummary summary;
    std::vector<ContainerView> containers;
    std::vector<std::pair<policy::Pool, PoolSummary>> pools;
    std::vector<policy::Demand> demands;
    std::vector<policy::QueueStatistics> queues;
    std::vector<ActionRecord> actions;
    /// These three are for `explain`.
    Explanation explanation;
    std::optional<Exit> exit;
    policy::WallTime exit_time;
};

[[nodiscard]] View read_view(std::string_view records);

}  // namespace cgwarden
