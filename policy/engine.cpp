#include "policy/engine.hpp"

#include "policy/admission.hpp"
#include "policy/cache.hpp"
#include "policy/cpu.hpp"
#include "policy/disk.hpp"
#include "policy/endings.hpp"
#include "policy/escalation.hpp"
#include "policy/freshness.hpp"
#include "policy/leases.hpp"
#include "policy/levels.hpp"
#include "policy/load.hpp"
#include "policy/paging.hpp"
#include "policy/pauses.hpp"
#include "policy/queues/fairness.hpp"
#include "policy/ranks.hpp"
#include "policy/shares.hpp"
#include "policy/trims.hpp"
#include "policy/turns.hpp"

#include <algorithm>
#include <utility>

namespace cgwarden::policy {

void Engine::begin(const Snapshot& snapshot) { mark_memory(snapshot, history_.trends); }

Plan Engine::step(const Snapshot& snapshot) {
    const Settings& settings = *settings_;
    const Trigger trigger = snapshot.node.trigger;
    history_.now_ms = snapshot.node.monotonic_ms;
    history_.reclaim_cpu = 0;

    Plan plan;
    follow_endings(snapshot, settings, history_);
    plan.load = measure_load(snapshot, settings, history_);
    const auto spares = measure_spare(snapshot, history_, plan.load);
    const auto shortages = find_shortages(spares, snapshot, settings, history_, plan.load);
    plan.stale = find_stale_readings(shortages, snapshot, history_, plan.load);
    if (plan.stale.any()) return plan;

    if (is_sample(trigger)) {
        const auto now_ms = history_.now_ms;
        history_.sample_span_ms = now_ms - std::exchange(history_.sampled_ms, now_ms).value_or(now_ms);
        follow_holds(snapshot, history_);
        if (!history_.holds.empty()) plan.load = measure_load(snapshot, settings, history_);
    }
    if (trigger == Trigger::watch) {
        plan.demands = history_.bookings.demands;
    } else {
        plan_admissions(snapshot, settings, history_, plan);
    }
    escalate_endings(snapshot, settings, history_, plan);
    plan_memory(shortages, snapshot, settings, history_, plan);
    end_lapsed_pauses(snapshot, settings, history_, plan);
    plan_paging(spares, snapshot, settings, history_, plan);
    plan_turns(spares, snapshot, settings, history_, plan);
    if (is_sample(trigger)) {
        plan_cpu(snapshot, settings, history_, plan);
        plan_room_for_guaranteed(snapshot, settings, history_, plan);
        plan_fairness(snapshot, settings, history_, plan);
        plan_weights(snapshot, settings.shares, history_, plan);
    }
    // A signal must not wait for what follows.
    const bool signals = std::ranges::any_of(plan.actions, sends_signal, &Action::verb);
    if (is_sample(trigger) || !signals) {
        plan_cache(snapshot, history_, plan);
        plan_disks(snapshot, history_, plan);
    }
    plan_ranks(snapshot, history_, plan);
    if (is_sample(trigger)) {
        plan_trims(snapshot, history_, plan);
        mark_spare(spares, snapshot, plan.load, history_);
        mark_memory(snapshot, history_.trends);
    }

    Alert& alert = plan.alert;
    alert.levels = levels_to_watch(spares, snapshot, settings, history_, plan.load);
    if (const Count ms = look_at_dying_in_ms(history_)) alert.look_within_ms(*ms);
    watch_pauses(history_, alert);
    alert.host_cache_bytes = plan.load.memory[host_gauge].cache_bytes;
    alert.wants_survey = !signals && wants_survey(alert.levels, snapshot, history_, plan.load);
    return plan;
}

void Engine::note_outcome(const Action& action, bool succeeded) {
    if (sends_signal(action.verb)) {
        note_signal_outcome(action, succeeded, history_);
    } else if (action.verb == Verb::set_weight) {
        note_weight_outcome(action, succeeded, *settings_, history_);
    } else if (action.verb == Verb::trim) {
        note_trim_outcome(action, succeeded, history_);
    } else if (action.verb == Verb::page_out) {
        note_paging_outcome(action, succeeded, history_);
    } else if (action.verb == Verb::pause) {
        note_pause_outcome(action, succeeded, history_);
    } else if (action.reason == Reason::disk) {
        note_disk_outcome(action, succeeded, history_);
    } else if (action.verb == Verb::throttle || action.verb == Verb::freeze || action.verb == Verb::release) {
        note_hold_outcome(action, succeeded, history_);
        if (action.verb == Verb::release) note_pause_outcome(action, succeeded, history_);
    }
}

void Engine::note_lifted(Instance instance) {
    history_.signals_sent.erase(instance);
    if (const auto pause = history_.pauses.find(instance);
        history_.pauses_in_force.erase(instance) > 0 && pause != history_.pauses.end())
        pause->second.is_lifted = true;
    if (history_.holds_in_force.erase(instance) > 0) history_.holds.erase(instance);
    if (history_.devices_limited.erase(instance) > 0) history_.disk_limits.erase(instance);
}

void Engine::forget_actions() {
    History kept = history_.without_decisions();
    kept.trends = std::move(history_.trends);
    kept.paused_ms = history_.paused_ms;
    kept.cpu_time_lost_ms = history_.cpu_time_lost_ms;
    // Grants are real in both modes.
    kept.leases = std::move(history_.leases);
    kept.bookings = std::move(history_.bookings);
    kept.answered_tickets = std::move(history_.answered_tickets);
    history_ = std::move(kept);
}

void Engine::forget_run() {
    history_.leases.clear();
    history_.bookings = {};
    history_.answered_tickets.clear();
    history_.ranks.clear();
    history_.pauses.clear();
    history_.courses.clear();
    history_.crowded_ms.clear();
}

}  // namespace cgwarden::policy
