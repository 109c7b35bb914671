#include "agent/loop/warden.hpp"

#include "agent/enforce/carry_out.hpp"
#include "agent/records/writer.hpp"
#include "policy/decide.hpp"
#include "policy/load.hpp"
#include "policy/memory.hpp"
#include "policy/shares.hpp"

#include <algorithm>

namespace cgwarden {
namespace {

using policy::Trigger;
using policy::Verb;

/// After a batch of changes the next ones wait this long, so that a storm of them costs few wake-ups.
constexpr std::int64_t listening_pause_ms = 50;
constexpr std::int64_t samples_before_weight_retry = 30;

bool sends_signal(Verb verb) { return verb == Verb::terminate || verb == Verb::kill; }

Warden::Observer with_defaults(Warden::Observer observer) {
    const auto fill = [](auto& callback) {
        if (!callback) callback = [](auto&&...) {};
    };
    fill(observer.decided);
    fill(observer.acted);
    fill(observer.exited);
    fill(observer.warn);
    return observer;
}

}  // namespace

Warden::Warden(EventLoop& loop, const Config& config, const cgroup::Mounts& mounts, Changes* changes, Observer observer)
    : loop_(loop),
      config_(config),
      changes_(changes),
      observer_(with_defaults(std::move(observer))),
      inventory_(loop, config, mounts, inventory_hooks()),
      watch_(loop, config, inventory_, history_, [this] { decide(Trigger::watch); }),
      desk_(loop, config, inventory_.snapshot(), history_,
            [this] {
                inventory_.catch_up();
                inventory_.read_host();
            }),
      sample_timer_(loop),
      listening_pause_(loop) {}

Inventory::Hooks Warden::inventory_hooks() {
    return {.settings_read =
                [this](const cgroup::Address& group) {
                    return changes_ != nullptr ? changes_->reconcile(group) : policy::Count{};
                },
            .profile_changed =
                [this](const policy::Container& container) {
                    const policy::Profile& profile = *container.profile;
                    desk_.greet(container);
                    const bool is_candidate = profile.service_class == policy::Class::opportunistic ||
                                              profile.certainty == policy::Certainty::pending;
                    // Before the first sample there are no rates to report, and only a real defence cannot wait for
                    // them.
                    if (is_candidate && (seq_ > 0 || enforces())) watch_.note_candidate();
                    if (enforces()) follow_profile(container);
                },
            .members_changed =
                [this](const policy::Container& container) {
                    if (enforces()) follow_profile(container);
                },
            .may_fill_unseen =
                [this] {
                    may_fill_unseen_ = enforces();
                    if (may_fill_unseen_) watch_.note_candidate();
                },
            .exited =
                [this](const policy::Container& container, const Tracked& tracked, const std::string& ended_by) {
                    if (enforces()) undo_all_on(tracked.reader.homes(), *changes_);
                    desk_.review_soon();
                    observer_.exited(container, tracked, {ended_by});
                },
            .warn = observer_.warn};
}

void Warden::follow_profile(const policy::Container& container) {
    const policy::Profile& profile = *container.profile;
    if (profile.certainty != policy::Certainty::settled || history_.endings.contains(container.instance)) return;
    for (const cgroup::Address& home : inventory_.find(container.instance)->reader.homes()) {
        if (!policy::has_weight_target(profile)) changes_->undo(home, cgroup::Knob::weight);
        if (policy::is_preemptable(profile)) {
            changes_->raise_oom_score(home);
        } else {
            changes_->undo(home, cgroup::Knob::oom_score);
        }
    }
}

void Warden::start(std::int64_t first_interval_ms) {
    inventory_.snapshot().node.host_cores = cgroup::Host::online_cores();
    inventory_.rebuild();
    watch_.rebase();
    inventory_.snapshot().node.monotonic_ms = monotonic_ms();
    policy::mark_memory(snapshot(), history_.trends);
    // With no CPU rates yet, these shares are only for show.
    policy::History unused;
    policy::assign_shares(inventory_.snapshot(), config_.policy.shares, unused);
    if (inventory_.change_descriptor() >= 0) {
        tree_changes_.emplace(loop_, inventory_.change_descriptor());
        listen_for_changes();
    }
    sample_due_ns_ = monotonic_ns() + first_interval_ms * 1'000'000;
    sample_timer_.after_ms(first_interval_ms, [this, first_interval_ms] { tick(first_interval_ms); });
}

void Warden::reconfigure(Mode previous_mode) {
    if (config_.mode != previous_mode) {
        policy::Trends trends = std::move(history_.trends);
        history_ = {};
        history_.trends = std::move(trends);
        for (policy::Container& container : inventory_.snapshot().containers) container.state = policy::State::running;
        if (previous_mode == Mode::enforce) changes_->undo_all(Changes::Scope::everything);
    }
    inventory_.rebuild();
    watch_.look_soon();
    // A shorter interval applies now. A longer one waits, so that a storm of reloads cannot put sampling off.
    if (const auto due_ns = monotonic_ns() + config_.policy.interval_ms * 1'000'000; due_ns < sample_due_ns_) {
        sample_due_ns_ = due_ns;
        sample_timer_.after_ms(config_.policy.interval_ms, [this] { tick(config_.policy.interval_ms); });
    }
}

void Warden::stop() {
    if (changes_ == nullptr) return;
    changes_->stop_deferring();
    changes_->undo_all(Changes::Scope::holds, [this](const std::string& error) {
        if (!error.empty()) observer_.warn("could not lift a throttle or freeze: " + error);
    });
    for (const policy::Container& container : snapshot().containers) {
        if (container.state != policy::State::throttled && container.state != policy::State::frozen) continue;
        ActionRecord record =
            make_action_record(policy::action_on(container, Verb::release, policy::Reason::cpu), stamp());
        record.action.why = "the agent is stopping";
        record.outcome.applied = true;
        observer_.acted(record);
    }
}

void Warden::listen_for_changes() {
    tree_changes_->once([this] {
        inventory_.catch_up();
        listening_pause_.after_ms(listening_pause_ms, [this] { listen_for_changes(); });
    });
}

void Warden::tick(std::int64_t interval_ms) {
    const auto now_ns = monotonic_ns();
    const auto interval_ns = config_.policy.interval_ms * 1'000'000;
    // Missed samples are skipped, not made up for.
    const bool missed_some = now_ns - sample_due_ns_ >= interval_ns;
    after_gap_ = after_gap_ || now_ns - sample_due_ns_ >= 2 * interval_ns;
    sample_due_ns_ = (missed_some ? now_ns : sample_due_ns_) + interval_ns;
    sample_timer_.after_us((sample_due_ns_ - now_ns) / 1000, [this] { tick(config_.policy.interval_ms); });
    if (std::exchange(sweeping_, true)) return;
    sweep_began_ns_ = now_ns;
    inventory_.begin_sample(interval_ms, watch_.may_have_missed_growth());
    continue_sample();
}

void Warden::continue_sample() {
    if (inventory_.sample_some()) return conclude_sample();
    loop_.post([this] { continue_sample(); });
}

void Warden::conclude_sample() {
    sweeping_ = false;
    watch_.rebase();
    last_sweep_ns_ = monotonic_ns() - sweep_began_ns_;
    // A sweep skips what has not moved, and no ending may rest on a skipped read.
    if (!watch_.victims().empty()) {
        inventory_.survey(true);
        watch_.rebase();
    }
    desk_.review();
    for (; !weights_to_recheck_.empty() && weights_to_recheck_.begin()->first <= seq_;
         weights_to_recheck_.erase(weights_to_recheck_.begin())) {
        history_.weight_offers.erase(weights_to_recheck_.begin()->second);
    }
    decide(std::exchange(after_gap_, false) ? Trigger::resume : Trigger::sample);
}

void Warden::decide(Trigger trigger) {
    policy::Snapshot& snapshot = inventory_.snapshot();
    snapshot.node.trigger = trigger;
    snapshot.node.monotonic_ms = monotonic_ms();
    // After the clock is read, so that however long the agent stalls, no deadline falls on a successor.
    for (const auto& [instance, ending] : history_.endings) inventory_.look_for_successor(instance);
    if (trigger != Trigger::watch) policy::assign_shares(snapshot, config_.policy.shares, history_);
    plan_ = policy::decide(snapshot, config_.policy, history_);
    const std::vector<ActionRecord> signals = send_signals();

    const bool preempts = std::ranges::any_of(
        plan_.actions, [](const policy::Action& action) { return action.verb != Verb::set_weight; });
    // A replay must also see the look at which a victim stopped being credited.
    const bool noteworthy =
        std::exchange(endings_when_told_, history_.endings.size()) > history_.endings.size() || preempts;
    if (trigger != Trigger::watch || noteworthy) {
        ++seq_;
        if (trigger == Trigger::watch) policy::assign_shares(snapshot, config_.policy.shares, history_);
        observer_.decided(noteworthy);
    }
    carry_out_the_rest(signals);
    watch_.aim(plan_.load);
    // A look that others' memory set off must not end the wait for an empty container to fill.
    may_fill_unseen_ = may_fill_unseen_ && trigger == Trigger::watch;
    if (may_fill_unseen_ && policy::headroom_bytes(plan_.load) > 0) watch_.note_candidate();
}

std::vector<ActionRecord> Warden::send_signals() {
    std::vector<ActionRecord> records;
    for (const policy::Action& action : plan_.actions) {
        if (!enforces() || !sends_signal(action.verb)) continue;
        const auto signalled = send_signal(action.verb, inventory_.find(action.instance)->reader, *changes_);
        Outcome& outcome = records.emplace_back(make_action_record(action, stamp())).outcome;
        inventory_.note_signalled(action.instance, signalled.pids);
        outcome.applied = !signalled.error;
        if (signalled.error) outcome.error = signalled.error.message();
    }
    return records;
}

void Warden::carry_out_the_rest(const std::vector<ActionRecord>& signals) {
    auto next_signal = signals.begin();
    // The actions are let go, since each would keep an outdated profile alive.
    for (const policy::Action& action : std::exchange(plan_.actions, {})) {
        const bool is_sent = enforces() && sends_signal(action.verb);
        ActionRecord record = is_sent ? *next_signal++ : make_action_record(action, stamp());
        record.stamp.seq = seq_;
        if (!enforces() || action.verb == Verb::no_victim) {
            observer_.acted(record);
            continue;
        }
        const auto homes = inventory_.find(action.instance)->reader.homes();
        if (is_sent) {
            set_state(action);
            see_victim_out(action, homes, *changes_);
            observer_.acted(record);
            continue;
        }
        // A victim that is let off gives back the weight that it got for its exit.
        if (action.verb == Verb::release)
            follow_profile(snapshot().containers[inventory_.find(action.instance)->life->slot]);
        const auto conclude = [this, record](const std::string& error) mutable {
            record.outcome.applied = error.empty();
            record.outcome.error = error;
            if (error.empty()) set_state(record.action);
            // The policy asks for each weight once, but it can be reset before the next sample, or have failed.
            if (record.action.verb == Verb::set_weight)
                weights_to_recheck_.emplace(seq_ + (error.empty() ? 0 : samples_before_weight_retry),
                                            record.action.instance);
            inventory_.reread_settings(record.action.instance);
            observer_.acted(record);
        };
        if (action.verb == Verb::warn) {
            Done{conclude}("");
        } else {
            adjust_cpu(action, homes, *changes_, conclude);
        }
    }
}

void Warden::set_state(const policy::Action& action) {
    const Tracked* tracked = inventory_.find(action.instance);
    const auto state = state_after(action);
    if (tracked == nullptr || !state || !enforces()) return;
    // systemd's answer to a throttle can come after the SIGTERM.
    if (history_.endings.contains(action.instance) && !policy::is_dying(*state)) return;
    inventory_.snapshot().containers[tracked->life->slot].state = *state;
}

bool Warden::awaits_names(std::int64_t since_ms) const {
    constexpr std::int64_t patience_ms = 2'500;
    return monotonic_ms() - since_ms < patience_ms &&
           std::ranges::any_of(snapshot().containers, [](const policy::Container& container) {
               return container.profile->certainty == policy::Certainty::pending;
           });
}

NodeSummary Warden::summary() const {
    return summarise(policy::measure_load(snapshot(), config_.policy, {}), plan_, snapshot().node);
}

}  // namespace cgwarden
