// The loop itself: sample, decide, act, tell.
#pragma once

#include "agent/control/admission_desk.hpp"
#include "agent/enforce/changes.hpp"
#include "agent/loop/memory_watch.hpp"

namespace cgwarden {

class Warden {
public:
    /// For when somebody is waiting: long enough for a fair CPU rate, and a whole number of quota periods.
    static constexpr std::int64_t quick_interval_ms = 300;

    /// All are optional.
    struct Observer {
        /// After the signals have gone out, with the snapshot as it was decided on. `preempts` says whether it led to
        /// more than weights.
        std::function<void(bool preempts)> decided = {};
        std::function<void(const ActionRecord&)> acted = {};
        std::function<void(const policy::Container&, const Tracked&, const Exit&)> exited = {};
        Warn warn = {};
    };

    /// Changes nothing unless there are `changes` and the config's mode is enforce.
    Warden(EventLoop& loop, const Config& config, const cgroup::Mounts& mounts, Changes* changes, Observer observer);

    /// Call before `start`.
    void keep_identities_in(const std::string& path) { inventory_.keep_identities_in(path); }
    /// Finds the containers, and takes the first sample after `first_interval_ms`.
    void start(std::int64_t first_interval_ms);
    /// Call when the config has been replaced.
    void reconfigure(Mode previous_mode);
    /// Stops deciding and lifts throttles and freezes. Weights stay.
    void stop();

    [[nodiscard]] const Inventory& inventory() const { return inventory_; }
    [[nodiscard]] const policy::Snapshot& snapshot() const { return inventory_.snapshot(); }
    [[nodiscard]] const policy::History& history() const { return history_; }
    [[nodiscard]] AdmissionDesk& desk() { return desk_; }
    [[nodiscard]] Stamp stamp() const { return {{unix_ms()}, seq_}; }
    [[nodiscard]] NodeSummary summary() const;
    [[nodiscard]] std::int64_t last_sweep_ns() const { return last_sweep_ns_; }
    /// Whether somebody who has waited since then should wait for another sample, as lookups are under way.
    [[nodiscard]] bool awaits_names(std::int64_t since_ms) const;
    [[nodiscard]] bool enforces() const { return changes_ != nullptr && config_.mode == Mode::enforce; }

private:
    Inventory::Hooks inventory_hooks();
    /// Makes and undoes the changes that follow from who a container is.
    void follow_profile(const policy::Container& container);
    void listen_for_changes();
    void tick(std::int64_t interval_ms);
    void continue_sample();
    void conclude_sample();
    void decide(policy::Trigger trigger);
    std::vector<ActionRecord> send_signals();
    void carry_out_the_rest(const std::vector<ActionRecord>& signals);
    void set_state(const policy::Action& action);

    EventLoop& loop_;
    const Config& config_;
    Changes* changes_;
    Observer observer_;
    policy::History history_;
    policy::Plan plan_;
    Inventory inventory_;
    MemoryWatch watch_;
    AdmissionDesk desk_;
    Timer sample_timer_;
    Timer listening_pause_;
    std::optional<Readable> tree_changes_;

    /// By the snapshot after which the policy may ask for them again.
    std::multimap<std::int64_t, policy::Instance> weights_to_recheck_;
    std::int64_t seq_ = 0;
    std::int64_t sample_due_ns_ = 0;
    std::int64_t sweep_began_ns_ = 0;
    std::int64_t last_sweep_ns_ = 0;
    std::size_t endings_when_told_ = 0;
    bool sweeping_ = false;
    bool after_gap_ = false;
    bool may_fill_unseen_ = false;  ///< Until the next sample.
};

}  // namespace cgwarden
