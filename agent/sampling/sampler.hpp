// The only writer of the snapshot: what is read when, of the containers, the pools and the host.
#pragma once

#include "agent/sampling/neighbours.hpp"
#include "agent/sampling/roster.hpp"
#include "agent/sampling/visitors.hpp"
#include "policy/plan.hpp"

namespace cgwarden {

class Sampler {
public:
    /// Throws if the node's memory cannot be told.
    Sampler(Context context, cgroup::ValueBefore value_before);

    [[nodiscard]] const policy::Snapshot& snapshot() const { return snapshot_; }
    [[nodiscard]] std::optional<std::size_t> slot_of(policy::Instance instance) const {
        return roster_.slot_of(instance);
    }
    [[nodiscard]] const Tracked& tracked(std::size_t slot) const { return roster_.tracked()[slot]; }
    /// Listed or not.
    [[nodiscard]] const auto& services() const { return roster_.services.all(); }
    /// Of a container or a service; null if it has gone.
    [[nodiscard]] const cgroup::Address* address_of(policy::Instance instance) const;
    [[nodiscard]] Discovery& discovery() { return discovery_; }
    [[nodiscard]] News take_news() { return std::exchange(roster_.news(), {}); }

    /// Finds and reads every container.
    void start();
    void catch_up() { roster_.apply(discovery_.catch_up()); }

    /// A sweep is one of these two, `sweep_some` until it returns true, and then `look`. Anything but another sweep
    /// may come in between. A sample passes over what cannot have grown, and a survey over nobody.
    void begin_sample(std::int64_t interval_ms, std::int64_t headroom_bytes);
    void begin_survey(bool rules_changed);
    /// Stops after a short slice, or sooner at `until_ns`.
    bool sweep_some(policy::Count until_ns = {});
    [[nodiscard]] bool is_sweeping() const { return sweep_.has_value(); }

    /// Makes the snapshot ready for a step: reads the host, the pools, the dying and, if there are levels, the movers.
    void look(policy::Trigger trigger, const std::vector<policy::Level>& levels, std::vector<policy::Demand> demands);
    void reread(const policy::Stale& stale);

    /// Takes from a plan whom to read more often than the rest.
    void heed(const policy::Alert& alert);
    /// Between these two, the stalls and disk traffic of batch work and of the disks' main users are measured.
    void begin_glance();
    void end_glance();

    /// Reads the host's and the levels' quick counters, whatever the number of containers.
    void read_counters(const std::vector<policy::Level>& levels);
    /// The host's unreclaimable memory as last read. Only its changes mean anything.
    [[nodiscard]] std::int64_t committed_bytes() const { return context_.host.memory().committed_bytes; }

    /// With no pids, the container has been let off.
    void note_signalled(policy::Instance instance, const std::vector<pid_t>* pids);
    /// For after a write of the agent's own.
    void reread_settings(policy::Instance instance);

private:
    struct Sweep {
        Meter::Request request;
        std::int64_t began_ms;
        bool counts_oom_kills = false;
        /// How many are left, once the rescan is over.
        std::optional<std::size_t> unread = {};
        policy::Instance last_service = 0;
        bool is_done = false;
    };

    [[nodiscard]] std::int64_t refresh_period_ms() const;
    void sweep_one();
    void sample(std::size_t slot);
    /// Returns false when all have been sampled.
    bool sample_next_service();
    void refresh_details(Tracked& tracked);
    void for_each_workload(const std::function<void(Tracked&, policy::Container&)>& visit);
    void measure(const std::vector<policy::Instance>& instances);
    void read_pools(const std::vector<policy::Level>& levels, bool usage_only);
    void read_host();
    void finish_look(policy::Count swept_since_ms);

    Context context_;
    cgroup::ValueBefore value_before_;
    policy::Snapshot snapshot_;
    Discovery discovery_{context_};
    Roster roster_;
    Neighbours neighbours_{context_, snapshot_};
    Visitors visitors_{context_.loop, context_.clock, [this](policy::Instance instance) {
                           if (const auto slot = slot_of(instance)) snapshot_.containers[*slot].is_awaited = true;
                       }};
    /// Those whose memory moves with no CPU being used.
    std::vector<policy::Instance> giving_way_;
    std::int64_t host_cache_bytes_ = 0;
    std::optional<Sweep> sweep_;
    std::vector<policy::Instance> signalled_;
    std::int64_t zones_due_ms_ = 0;
};

}  // namespace cgwarden
