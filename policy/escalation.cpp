#include "policy/escalation.hpp"

#include "policy/admission.hpp"
#include "policy/cpu.hpp"
#include "policy/endings.hpp"
#include "policy/load.hpp"
#include "policy/pools.hpp"
#include "policy/queues/fairness.hpp"

#include <algorithm>

namespace cgwarden::policy {
namespace {

/// By how much the dying victims would free more than is needed now.
class Margin {
public:
    Margin(const Snapshot& snapshot, const Settings& settings, const History& history, const Load& load)
        : snapshot_(snapshot),
          settings_(settings),
          history_(history),
          load_(load),
          memory_bytes_(dying_credit_bytes(snapshot, history, load)),
          room_bytes_(room_beyond_demands_bytes(snapshot, settings, history)) {
        for (std::size_t gauge = 0; gauge < load.memory.size(); ++gauge)
            memory_bytes_[gauge] += load.memory[gauge].returnable_bytes - shortage_bytes(load.memory[gauge]);
    }

    /// Takes the victim's part out of the margin, if it fits.
    bool spare(const Container& victim, Reason reason) {
        const auto credit = [&](std::size_t gauge) { return credit_bytes(victim, gauge, history_, load_); };
        bool is_needed = room_bytes_ && allocated_bytes(victim) > *room_bytes_;
        for_each_gauge(snapshot_, victim.pool,
                       [&](std::size_t gauge) { is_needed = is_needed || credit(gauge) > memory_bytes_[gauge]; });
        if (is_needed || still_holds(reason)) return false;
        for_each_gauge(snapshot_, victim.pool, [&](std::size_t gauge) { memory_bytes_[gauge] -= credit(gauge); });
        if (room_bytes_) *room_bytes_ -= allocated_bytes(victim);
        return true;
    }

private:
    bool still_holds(Reason reason) {
        if (reason == Reason::memory) return false;
        if (reason == Reason::cpu)
            return is_cpu_overrun(snapshot_.node, settings_, load_) ||
                   is_host_busy(snapshot_.node, load_, settings_.preemption.cpu);
        if (!queues_wait_) queues_wait_ = fairness_serves_anybody(snapshot_, settings_, history_);
        return *queues_wait_;
    }

    const Snapshot& snapshot_;
    const Settings& settings_;
    const History& history_;
    const Load& load_;
    std::vector<std::int64_t> memory_bytes_;
    Count room_bytes_;
    std::optional<bool> queues_wait_;
};

void release(const Container& victim, const char* why, History& history, Plan& plan) {
    const Reason reason = history.endings.extract(victim.instance).mapped().reason;
    history.signals_sent.erase(victim.instance);
    // Others may have to go in its place.
    plan.alert.look_within_ms(0);
    plan.actions.emplace_back(action_on(victim, Verb::release, reason)).why = why;
}

}  // namespace

void escalate_endings(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan) {
    if (history.endings.empty()) return;
    std::vector<const Container*> due;
    for (const Container& container : snapshot.containers) {
        const auto found = history.endings.find(container.instance);
        if (found == history.endings.end()) continue;
        if (container.profile->service_class == Class::guaranteed && !found->second.killed_ms) {
            release(container, "it has become guaranteed", history, plan);
        } else if (is_due(found->second, snapshot, plan.load)) {
            due.push_back(&container);
        }
    }
    if (due.empty()) return;

    // The most important are the first to be spared.
    std::sort(due.begin(), due.end(), [](const Container* one, const Container* other) {
        return std::tie(other->profile->priority, one->instance) < std::tie(one->profile->priority, other->instance);
    });
    Margin margin(snapshot, settings, history, plan.load);
    for (const Container* victim : due) {
        const Ending& ending = history.endings.at(victim->instance);
        // Past the hard line there is no time to see whether the others go.
        const bool grace_ran_out = !ending.killed_ms && snapshot.node.monotonic_ms >= ending.deadline_ms;
        if (grace_ran_out && margin.spare(*victim, ending.reason)) {
            release(*victim, "it has outlived its grace, and the need has gone", history, plan);
        } else {
            kill_victim(*victim, snapshot, history, plan);
        }
    }
}

}  // namespace cgwarden::policy
