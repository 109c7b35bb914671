// The one owner of what is remembered in order to decide. Live running, `replay` and the tests all drive it.
#pragma once

#include "policy/history.hpp"
#include "policy/settings.hpp"

namespace cgwarden::policy {

/// A copy is independent, so another thread can describe it.
class Engine {
public:
    explicit Engine(const Settings& settings) { configure(settings); }
    void configure(const Settings& settings) { settings_ = std::make_shared<const Settings>(settings); }

    /// Notes the memory that is there at the start, so that the first sample can tell who has grown.
    void begin(const Snapshot& snapshot);

    /// Memory and disks are judged at every step, demands at all but a `watch`, and CPU, queues and weights at samples.
    [[nodiscard]] Plan step(const Snapshot& snapshot);

    /// Call for each action that was tried, at any time after its step. Any other stays simulated.
    void note_outcome(const Action& action, bool succeeded);
    /// Whatever was in force on the container no longer is, through no action of the engine's.
    void note_lifted(Instance instance);

    /// For a change of mode: what was simulated is now to be done, or what was done has been undone.
    void forget_actions();
    /// For a restart of the agent, as a replay sees it.
    void forget_run();

    [[nodiscard]] const Settings& settings() const { return *settings_; }
    [[nodiscard]] const History& history() const { return history_; }

private:
    std::shared_ptr<const Settings> settings_;
    History history_;
};

}  // namespace cgwarden::policy
