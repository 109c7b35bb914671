// Watches memory between samples. One read of /proc/meminfo says when the containers are worth a look.
#pragma once

#include "agent/inventory/inventory.hpp"
#include "policy/pace.hpp"
#include "policy/victims.hpp"

namespace cgwarden {

class MemoryWatch {
public:
    /// `decide` is called with the snapshot fresh enough to act on, and must end with `aim`.
    MemoryWatch(EventLoop& loop, const Config& config, Inventory& inventory, policy::History& history, Task decide);

    /// Call when every container has just been read.
    void rebase();

    /// Whether the host's memory has grown by more than the last sweep found in the containers.
    [[nodiscard]] bool may_have_missed_growth();

    /// Whom the policy would end for memory, going by the snapshot as it is.
    [[nodiscard]] policy::Candidates victims();

    /// Call after each decision: sets the levels at which the next one is due, and sleeps accordingly.
    void aim(const policy::Load& load);

    /// For when the rules have changed.
    void look_soon();
    /// For when a container has come that is, or may turn out to be, opportunistic.
    void note_candidate();

private:
    void look();
    void refresh_and_decide();
    /// Reads afresh whomever the policy is about to end, until the choice holds.
    void confirm_victims();
    void sleep();
    [[nodiscard]] policy::Load measure_now();
    [[nodiscard]] std::int64_t room_bytes() const;
    [[nodiscard]] std::int64_t outside_bytes() const;
    [[nodiscard]] std::vector<policy::Instance> dying() const;

    const Config& config_;
    Inventory& inventory_;
    policy::History& history_;
    Task decide_;
    Timer timer_;
    policy::Pace pace_;

    std::optional<policy::Levels> levels_;
    policy::Load load_;
    std::int64_t room_when_aimed_bytes_ = 0;
    std::int64_t committed_bytes_ = 0;
    /// The sum of the signal's rises since the containers were read: the most that they can have grown.
    std::int64_t growth_bytes_ = 0;
    std::int64_t outside_at_survey_bytes_ = 0;
    std::int64_t least_outside_bytes_ = 0;
    std::int64_t surveyed_ms_ = 0;
    std::int64_t decided_ms_ = 0;
    bool look_is_due_ = false;
    int hesitations_ = 0;
};

}  // namespace cgwarden
