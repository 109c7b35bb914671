// What has been done to whom, kept for `status`, `explain` and the metrics. All of it is bounded.
#pragma once

#include "agent/sampling/roster.hpp"

#include <deque>
#include <unordered_map>

namespace cgwarden {

class ActionLog {
public:
    struct Gone : Departure {
        Stamp stamp;
        policy::State state;
        std::vector<ActionRecord> actions = {};
    };
    using ActionKind = std::tuple<policy::Verb, policy::Reason, bool>;

    void note_action(const ActionRecord& record, bool container_is_live);
    void note_exit(Gone gone);

    /// These, like those of a container that has gone, do not name their container.
    [[nodiscard]] std::vector<ActionRecord> actions_on(policy::Instance instance) const;
    /// Oldest first, and without weights.
    [[nodiscard]] const std::deque<ActionRecord>& latest() const { return latest_; }
    /// Newest first.
    [[nodiscard]] std::vector<const Gone*> gone() const;
    /// By action, reason, and whether it was applied.
    [[nodiscard]] const std::map<ActionKind, std::int64_t>& totals() const { return totals_; }

private:
    std::unordered_map<policy::Instance, std::vector<ActionRecord>> by_instance_;
    std::deque<ActionRecord> latest_;
    /// Apart, so that ordinary churn does not push the victims out.
    std::deque<Gone> preempted_;
    std::deque<Gone> departed_;
    std::map<ActionKind, std::int64_t> totals_;
};

}  // namespace cgwarden
