#include "policy/endings.hpp"

#include "policy/load.hpp"
#include "policy/pauses.hpp"
#include "policy/pools.hpp"
#include "policy/shares.hpp"
#include "policy/victims.hpp"

#include <algorithm>

namespace cgwarden::policy {
namespace {

/// kubelet waits up to five minutes before a restart, and Docker one.
constexpr std::int64_t restart_window_ms = 600'000;
/// A killed container needs about this long to start freeing memory.
constexpr std::int64_t exit_begins_ms = 20;

/// Halfway from the present use, or the threshold if that is higher, to the capacity. Lines that it has stay.
void draw_hard_lines(const Container& victim, const Snapshot& snapshot, const Load& load, Ending& ending) {
    for_each_gauge(snapshot, victim.pool, [&](std::size_t gauge) {
        const Gauge& memory = load.memory[gauge];
        if (memory.capacity_bytes == 0) return;
        const auto from_bytes = memory.used_bytes - std::min<std::int64_t>(0, memory.excess_bytes);
        ending.hard_line_bytes.try_emplace(
            memory.name, from_bytes + std::max((memory.capacity_bytes - from_bytes) / 2, memory.capacity_bytes / 200));
    });
}

/// `test` gets each of the ending's gauges, with its index and its hard line.
bool any_gauge(const Ending& ending, const Load& load, const auto& test) {
    return std::ranges::any_of(ending.hard_line_bytes, [&](const auto& line) {
        const auto gauge = find_gauge(load, line.first);
        return gauge && test(load.memory[*gauge], *gauge, line.second);
    });
}

bool past_hard_line(const Ending& ending, const Load& load, std::int64_t excused_bytes = 0) {
    return any_gauge(ending, load, [&](const Gauge& memory, std::size_t, std::int64_t line_bytes) {
        return memory.excess_bytes > 0 && memory.used_bytes - excused_bytes > line_bytes;
    });
}

/// Whether a counter that may trail the victim's own is still over the threshold.
bool leaves_shortage(const Ending& ending, const Load& load) {
    return any_gauge(ending, load, [](const Gauge& memory, std::size_t gauge, std::int64_t) {
        return gauge != node_gauge && memory.excess_bytes > 0;
    });
}

bool is_stuck(const Container& victim, const Ending& ending, std::int64_t now_ms, const Load& load) {
    if (ending.kill_failed) return true;
    if (!ending.killed_ms || now_ms - *ending.killed_ms < exit_begins_ms) return false;
    // What it took between the last reading and the kill is no reason to end somebody else.
    const auto own_growth_bytes = std::max<std::int64_t>(0, used_bytes(victim) - ending.used_at_kill_bytes);
    return now_ms - *ending.killed_ms >= dying_bound_ms || past_hard_line(ending, load, own_growth_bytes);
}

/// What a victim has already released counts until the gauge shows it, but never past the hard line.
std::int64_t unseen_bytes(const Ending& ending, std::int64_t held_bytes, std::size_t gauge, const Load& load) {
    const Gauge& memory = load.memory[gauge];
    const auto line = ending.hard_line_bytes.find(memory.name);
    const bool has_time = line != ending.hard_line_bytes.end() && memory.used_bytes <= line->second;
    return has_time && gauge != node_gauge ? ending.gain_bytes - held_bytes : 0;
}

/// A starved victim cannot exit, whoever chose its weight.
Action& add_signal(const Container& victim, Verb verb, Reason reason, std::int64_t least_weight, Plan& plan) {
    Action& action = plan.actions.emplace_back(action_on(victim, verb, reason));
    action.memory_gain_bytes = memory_gain_bytes(victim);
    if (victim.profile->cpu_weight.value_or(least_weight) < least_weight) action.cpu_weight_target = least_weight;
    return action;
}

}  // namespace

std::int64_t ending_takes_ms(const Settings& settings, const Profile& victim) {
    return victim.grace_ms.value_or(settings.grace_ms) + exit_takes_ms;
}

Action& begin_ending(const Container& victim, Reason reason, const Snapshot& snapshot, const Settings& settings,
                     History& history, Plan& plan) {
    const auto now_ms = snapshot.node.monotonic_ms;
    Ending& ending = history.endings[victim.instance];
    ending.reason = reason;
    const auto grace_ms = victim.profile->grace_ms.value_or(settings.grace_ms);
    ending.deadline_ms = now_ms + grace_ms;
    ending.cpu_time_ms = victim.usage.cpu_time_ms.value_or(0);
    ending.gain_bytes = memory_gain_bytes(victim);
    draw_hard_lines(victim, snapshot, plan.load, ending);
    history.ended_ms[workload_of(*victim.profile)] = now_ms;
    close_pause(victim.instance, history);
    history.holds.erase(victim.instance);
    history.tests_until_ms.erase(victim.instance);
    history.disk_limits.erase(victim.instance);
    history.warned_ms.erase(victim.instance);

    // During its grace it may still be working, so it gets no more than anybody else.
    Action& action = add_signal(victim, Verb::terminate, reason, default_weight, plan);
    action.deadline_in_ms = grace_ms;
    return action;
}

void kill_victim(const Container& victim, const Snapshot& snapshot, History& history, Plan& plan) {
    const auto now_ms = snapshot.node.monotonic_ms;
    Ending& ending = history.endings.at(victim.instance);
    Action& action = add_signal(victim, Verb::kill, ending.reason, highest_weight, plan);
    if (ending.killed_ms) {
        action.why = "it is still there after an earlier kill";
    } else {
        action.why =
            now_ms >= ending.deadline_ms ? "its grace period is over" : "half of the remaining headroom is gone";
        ending.killed_ms = now_ms;
        ending.used_at_kill_bytes = used_bytes(victim);
        ending.hard_line_bytes.clear();
        draw_hard_lines(victim, snapshot, plan.load, ending);
    }
    // A kill can fail, so it is repeated at growing intervals.
    ending.deadline_ms = now_ms + std::max(dying_bound_ms, now_ms - *ending.killed_ms);
}

void note_signal_outcome(const Action& action, bool succeeded, History& history) {
    // Even a signal that failed may have reached some of its processes.
    history.signals_sent[action.instance] = action.verb;
    history.holds_in_force.erase(action.instance);
    history.pauses_in_force.erase(action.instance);
    history.devices_limited.erase(action.instance);
    const auto found = history.endings.find(action.instance);
    if (found == history.endings.end()) return;
    if (action.verb == Verb::kill) found->second.kill_failed = !succeeded;
    if (action.verb == Verb::terminate && !succeeded) found->second.deadline_ms = history.now_ms;
}

void follow_endings(const Snapshot& snapshot, const Settings& settings, History& history) {
    const auto now_ms = snapshot.node.monotonic_ms;
    std::erase_if(history.ended_ms, [&](const auto& entry) { return now_ms - entry.second > restart_window_ms; });
    const auto signalled = history.signals_sent;
    keep_present(history.signals_sent, snapshot);
    if (history.endings.empty()) return;
    for (const auto& [instance, ending] : history.endings) {
        if (signalled.contains(instance) && !history.signals_sent.contains(instance))
            history.cpu_time_lost_ms += ending.cpu_time_ms;
    }

    std::vector<std::pair<const Container*, Ending*>> present;
    for (auto& [instance, ending] : history.endings) ending.gone_ms = ending.gone_ms.value_or(now_ms);
    for (const Container& container : snapshot.containers) {
        const auto found = history.endings.find(container.instance);
        if (found == history.endings.end()) continue;
        found->second.gone_ms.reset();
        found->second.simulated = !history.is_dying(container);
        present.emplace_back(&container, &found->second);
    }

    const Load load = measure_load(snapshot, settings, history);
    for (const auto& [victim, ending] : present) {
        draw_hard_lines(*victim, snapshot, load, *ending);
        ending->gain_bytes =
            std::max(leaves_shortage(*ending, load) ? ending->gain_bytes : 0, memory_gain_bytes(*victim));
        ending->stuck = is_stuck(*victim, *ending, now_ms, load);
    }
    std::erase_if(history.endings, [&](const auto& entry) {
        const Ending& ending = entry.second;
        return ending.gone_ms &&
               (ending.simulated || !leaves_shortage(ending, load) || now_ms - *ending.gone_ms >= dying_bound_ms);
    });
}

bool is_due(const Ending& ending, const Snapshot& snapshot, const Load& load) {
    return !ending.simulated && !ending.gone_ms &&
           (snapshot.node.monotonic_ms >= ending.deadline_ms || (!ending.killed_ms && past_hard_line(ending, load)));
}

bool is_credited(const Container& container, const History& history) {
    const auto found = history.endings.find(container.instance);
    // A replay also sees victims that it did not choose itself.
    if (found == history.endings.end()) return history.is_dying(container);
    return !found->second.simulated && !found->second.stuck;
}

std::int64_t credit_bytes(const Container& victim, std::size_t gauge, const History& history, const Load& load) {
    // Its shared memory may stay where it is charged, but leaves the containers' sum with it.
    if (gauge == node_gauge) return used_bytes(victim);
    const auto found = history.endings.find(victim.instance);
    return memory_gain_bytes(victim, gauge) +
           (found == history.endings.end() ? 0 : unseen_bytes(found->second, memory_gain_bytes(victim), gauge, load));
}

std::vector<std::int64_t> dying_credit_bytes(const Snapshot& snapshot, const History& history, const Load& load) {
    std::vector<std::int64_t> credit(load.memory.size());
    if (history.endings.empty() && history.signals_sent.empty()) return credit;
    for (const Container& container : snapshot.containers) {
        if (!is_credited(container, history)) continue;
        for_each_gauge(snapshot, container.pool,
                       [&](std::size_t gauge) { credit[gauge] += credit_bytes(container, gauge, history, load); });
    }
    for (const auto& [instance, ending] : history.endings) {
        if (!ending.gone_ms) continue;
        for (const auto& [name, line_bytes] : ending.hard_line_bytes) {
            if (const auto gauge = find_gauge(load, name)) credit[*gauge] += unseen_bytes(ending, 0, *gauge, load);
        }
    }
    return credit;
}

}  // namespace cgwarden::policy
