// Takes a plan's actions to the kernel, and their outcomes back to the engine and into the records.
#pragma once

#include "agent/enforce/ranks.hpp"
#include "agent/records/fields.hpp"
#include "agent/sampling/sampler.hpp"
#include "policy/engine.hpp"

namespace cgwarden {

class Actor {
public:
    using Acted = std::function<void(const ActionRecord&)>;

    /// Changes nothing unless there are `changes` and the config's mode is enforce.
    Actor(const Config& config, Changes* changes, Sampler& sampler, policy::Engine& engine, Backlog& backlog,
          Acted acted)
        : config_(config),
          changes_(changes),
          sampler_(sampler),
          engine_(engine),
          backlog_(backlog),
          acted_(std::move(acted)) {}

    [[nodiscard]] bool enforces() const { return changes_ != nullptr && config_.mode == Mode::enforce; }

    /// The urgent part. Returns a record for each action, for `finish`.
    [[nodiscard]] std::vector<ActionRecord> send_signals(const std::vector<policy::Action>& actions);
    void finish(std::vector<ActionRecord> records, const Stamp& stamp);

    /// Keeps the agent's changes in step with containers that have changed or gone.
    void follow(const News& news);
    /// Has systemd count the disk traffic of services, where it does not yet.
    void count_traffic_of(const std::vector<policy::Instance>& instances);
    /// Tells the engine of throttles, freezes and pauses that are no longer in force.
    void check_holds();
    /// Lifts throttles, freezes and ranks. Containers' weights stay.
    void stop(const Stamp& stamp, const Warn& warn);

private:
    void carry_out(const ActionRecord& record);
    void follow_profile_at(std::size_t slot);
    /// Returns whether none is left.
    bool set_some_weights();

    const Config& config_;
    Changes* changes_;
    Sampler& sampler_;
    policy::Engine& engine_;
    Backlog& backlog_;
    Acted acted_;
    Ranks ranks_;
    std::deque<ActionRecord> waiting_weights_;
};

}  // namespace cgwarden
