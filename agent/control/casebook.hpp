// What has been done to whom, kept for `status`, `explain` and the metrics. All of it is bounded.
#pragma once

#include "agent/inventory/profile.hpp"
#include "agent/records/fields.hpp"

#include <deque>
#include <unordered_map>

namespace cgwarden {

class Casebook {
public:
    struct Closed {
        Stamp stamp;
        policy::Container container;
        Facts facts;
        Exit exit;
        std::vector<ActionRecord> actions;
    };
    using ActionKind = std::tuple<policy::Verb, policy::Reason, bool>;

    void note_action(const ActionRecord& record, bool container_is_live);
    void note_exit(Closed closed);

    /// These, like those of a closed case, do not name their container.
    [[nodiscard]] std::vector<ActionRecord> actions_on(policy::Instance instance) const;
    /// Oldest first, and without weights.
    [[nodiscard]] const std::deque<ActionRecord>& latest() const { return latest_; }
    /// Newest first.
    [[nodiscard]] std::vector<const Closed*> closed() const;
    /// By action, reason, and whether it was applied.
    [[nodiscard]] const std::map<ActionKind, std::int64_t>& totals() const { return totals_; }

private:
    std::unordered_map<policy::Instance, std::vector<ActionRecord>> open_;
    std::deque<ActionRecord> latest_;
    /// Apart, so that ordinary churn does not push the victims out.
    std::deque<Closed> preempted_;
    std::deque<Closed> departed_;
    std::map<ActionKind, std::int64_t> totals_;
};

}  // namespace cgwarden
