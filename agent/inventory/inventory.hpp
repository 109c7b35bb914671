// The containers on this node, and the snapshot that shows them.
#pragma once

#include "agent/inventory/branches.hpp"
#include "agent/inventory/holdings.hpp"
#include "agent/runtime/directory.hpp"
#include "cgroup/host.hpp"

#include <span>
#include <unordered_map>
#include <unordered_set>

namespace cgwarden {

class Inventory {
public:
    /// None of these may call back into the inventory, except to look.
    struct Hooks {
        /// The cgroup's settings have been read. Returns the weight from before the agent's, if the weight is the
        /// agent's.
        std::function<policy::Count(const cgroup::Address&)> settings_read;
        /// A container has arrived, or its profile has changed.
        std::function<void(const policy::Container&)> profile_changed;
        /// Processes may have joined a container.
        std::function<void(const policy::Container&)> members_changed;
        /// An empty container has changed, and may be about to fill with nothing to announce it.
        std::function<void()> may_fill_unseen;
        std::function<void(const policy::Container&, const Tracked&, const std::string& ended_by)> exited;
        Warn warn;
    };

    Inventory(EventLoop& loop, const Config& config, const cgroup::Mounts& mounts, Hooks hooks);

    [[nodiscard]] policy::Snapshot& snapshot() { return snapshot_; }
    [[nodiscard]] const policy::Snapshot& snapshot() const { return snapshot_; }
    [[nodiscard]] const Tracked& tracked(std::size_t slot) const { return *live_[slot]; }
    [[nodiscard]] Tracked* find(policy::Instance instance) const;

    void keep_identities_in(const std::string& path) { directory_.keep_answers_in(path); }

    /// Walks the tree and works out every profile afresh: at the start, and after a reload.
    void rebuild();
    /// Takes in what inotify has announced.
    void catch_up();
    [[nodiscard]] int change_descriptor() const { return tree_.descriptor(); }

    /// A sample is `begin_sample`, then `sample_some` until it returns true. Anything may happen in between.
    void begin_sample(std::int64_t interval_ms, bool distrusts_usage);
    bool sample_some();

    /// Looks between samples. They leave the CPU rates alone.
    void survey(bool everything);
    void reread(std::span<const policy::Instance> instances);
    /// Those whose memory has lately moved the most.
    [[nodiscard]] std::vector<policy::Instance> movers() const;
    const cgroup::HostMemory& read_host();

    void reread_settings(policy::Instance instance);
    void note_signalled(policy::Instance instance, const std::vector<pid_t>& pids);
    /// Retires a dying container if other processes have taken its place.
    void look_for_successor(policy::Instance instance);

private:
    using Mover = std::pair<std::int64_t, policy::Instance>;

    policy::Container& container_of(const Tracked& tracked) { return snapshot_.containers[tracked.life->slot]; }
    [[nodiscard]] std::int64_t refresh_period_ms() const;

    void apply(const std::vector<cgroup::Change>& changes);
    void follow_members(Tracked& tracked);
    void wake(Tracked& tracked);
    void poll_dormant();
    [[nodiscard]] bool has_outgrown_pause(Tracked& tracked);
    void update_holdings(Tracked& tracked);
    void retire(Tracked& tracked);
    void retire_finished();
    void learn_identity(policy::Instance instance, const Answer& answer);
    void read_settings(Tracked& tracked);
    void resolve(Tracked& tracked);

    void sample(Tracked& tracked);
    void measure(Tracked& tracked, Meter::Request request);
    void check_presence(Tracked& tracked);
    void count_oom_kills(Tracked& tracked);
    [[nodiscard]] std::string who_ended(Tracked& tracked);

    const Config& config_;
    const cgroup::Mounts& mounts_;
    Hooks hooks_;
    cgroup::Host host_;
    cgroup::DescriptorBudget budget_;
    cgroup::Tree tree_;
    policy::Snapshot snapshot_;
    Branches branches_;
    Directory directory_;
    Holdings holdings_;

    std::unordered_map<std::string, Tracked> by_path_;
    std::vector<Tracked*> live_;  ///< In step with the snapshot's containers.
    std::unordered_set<Tracked*> dormant_;
    std::unordered_map<policy::Instance, Tracked*> by_instance_;
    std::unordered_set<std::string_view> ids_;
    std::vector<policy::Instance> finished_;
    std::array<Mover, 8> movers_{};
    policy::Instance last_instance_ = 0;

    std::int64_t now_ms_ = 0;
    std::int64_t interval_ms_ = 0;
    std::int64_t rescan_due_ms_ = 0;
    std::int64_t zones_due_ms_ = 0;
    std::size_t unsampled_ = 0;
    /// In this interval and the one before.
    std::size_t memory_moves_ = 0;
    std::size_t last_memory_moves_ = 0;
    bool distrusts_usage_ = false;
    bool oom_kills_moved_ = false;
    std::int64_t oom_kills_explained_ = 0;
};

}  // namespace cgwarden
