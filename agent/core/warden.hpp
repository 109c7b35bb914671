// The loop itself: sample, step, act, report.
#pragma once

#include "agent/core/action_log.hpp"
#include "agent/core/actor.hpp"
#include "agent/core/callers.hpp"
#include "agent/watch/memory_watch.hpp"
#include "agent/watch/sample_timer.hpp"
#include "agent/watch/stall_watch.hpp"

namespace cgwarden {

class Warden {
public:
    /// For when somebody is waiting: long enough for a fair CPU rate, and a whole number of quota periods.
    static constexpr std::int64_t quick_interval_ms = 300;

    struct Observer {
        /// After the signals have gone out, while `report` still shows what was decided on. `preempts` says whether the
        /// step began or closed an ending, or did anything but rank at a sample.
        std::function<void(const policy::Plan&, bool preempts)> decided;
        Actor::Acted acted = [](const ActionRecord&) {};
        std::function<void(const Departure&)> exited = [](const Departure&) {};
        Warn warn = [](const std::string&) {};
    };

    Warden(EventLoop& loop, const Config& config, const cgroup::Mounts& mounts, Changes* changes, Observer observer);

    /// Call before `start`.
    void keep_identities_in(const std::string& path) { sampler_.discovery().keep_identities_in(path); }
    /// Finds the containers, and takes the first sample after `first_interval_ms`.
    void start(std::int64_t first_interval_ms);
    /// Calls `replace_config` between sweeps, and `done` once the new rules apply to everybody.
    void reconfigure(Task replace_config, Task done);
    void stop() { actor_.stop(stamp(), observer_.warn); }

    [[nodiscard]] Stamp stamp() const { return {{unix_ms()}, seq_}; }
    [[nodiscard]] Start describe_start() const;
    [[nodiscard]] Report report(std::int64_t dropped_records = 0) const;
    [[nodiscard]] NodeSummary summary() const { return summarise(snapshot(), engine_); }
    [[nodiscard]] const Sampler& sampler() const { return sampler_; }
    [[nodiscard]] const policy::Snapshot& snapshot() const { return sampler_.snapshot(); }
    [[nodiscard]] const ActionLog& action_log() const { return action_log_; }
    [[nodiscard]] Callers& callers() { return callers_; }
    [[nodiscard]] std::int64_t last_sweep_ns() const { return last_sweep_ns_; }
    /// Whether somebody who has waited since then should wait for another sample, as lookups are under way.
    [[nodiscard]] bool awaits_names(std::int64_t since_ms) const;
    [[nodiscard]] bool enforces() const { return actor_.enforces(); }

private:
    void decide(policy::Trigger trigger);
    void sample(std::int64_t interval_ms, bool after_gap);
    /// Queues a sweep.
    void sweep(Task begin, Task conclude);
    void follow_news();
    /// Before the first sample there are no rates to report, and only a real defence cannot wait for them.
    [[nodiscard]] bool may_look() const { return seq_ > 0 || enforces(); }

    const Config& config_;
    const cgroup::Mounts& mounts_;
    Changes* changes_;
    Observer observer_;
    Clock clock_;
    policy::Engine engine_;
    ActionLog action_log_;
    Backlog backlog_;
    Sampler sampler_;
    Actor actor_;
    Callers callers_;
    MemoryWatch watch_;
    StallWatch stall_watch_;
    SampleTimer sample_timer_;
    std::int64_t seq_ = 0;
    std::int64_t headroom_bytes_ = 0;  ///< At the last step.
    std::int64_t last_sweep_ns_ = 0;
    bool sample_is_queued_ = false;
    bool survey_is_queued_ = false;
    bool after_gap_ = false;
};

}  // namespace cgwarden
