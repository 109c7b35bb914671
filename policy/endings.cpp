#include "policy/endings.hpp"

#include "policy/load.hpp"
#include "policy/shares.hpp"
#include "policy/victims.hpp"

#include <algorithm>

namespace cgwarden::policy {
namespace {

/// kubelet waits up to five minutes before a restart, and Docker one.
constexpr std::int64_t restart_window_ms = 600'000;
/// A killed container needs about this long to start freeing memory, and this long to be gone.
constexpr std::int64_t exit_begins_ms = 20;
constexpr std::int64_t exit_takes_ms = 1'000;

/// Halfway from the present use, or the threshold if that is higher, to the capacity.
Levels hard_lines(const Load& load) {
    Levels lines{};
    for (const auto gauge : both_gauges) {
        const Gauge& memory = load.memory[gauge];
        const auto from_bytes = memory.used_bytes - std::min<std::int64_t>(0, memory.excess_bytes);
        lines[gauge] = from_bytes + std::max((memory.capacity_bytes - from_bytes) / 2, memory.capacity_bytes / 200);
    }
    return lines;
}

bool past_hard_line(const Ending& ending, const Load& load, std::int64_t excused_bytes = 0) {
    return std::ranges::any_of(both_gauges, [&](std::size_t gauge) {
        const Gauge& memory = load.memory[gauge];
        return memory.excess_bytes > 0 && memory.used_bytes - excused_bytes > ending.hard_line_bytes[gauge];
    });
}

bool is_stuck(const Container& victim, const Ending& ending, std::int64_t now_ms, const Load& load) {
    if (!ending.killed_ms || now_ms - *ending.killed_ms < exit_begins_ms) return false;
    // What it took between the last reading and the kill is no reason to end somebody else.
    const auto own_growth_bytes = std::max<std::int64_t>(0, used_bytes(victim) - ending.used_at_kill_bytes);
    return now_ms - *ending.killed_ms >= dying_bound_ms || past_hard_line(ending, load, own_growth_bytes);
}

/// What a victim has already released counts until the host shows it, but never past the hard line.
std::int64_t unseen_on_host_bytes(const Ending& ending, std::int64_t held_bytes, const Load& load) {
    const bool has_time = load.memory[host_gauge].used_bytes <= ending.hard_line_bytes[host_gauge];
    return has_time ? ending.gain_bytes - held_bytes : 0;
}

/// A starved victim cannot exit, whoever chose its weight.
Action& add_signal(const Container& victim, Verb verb, Reason reason, std::int64_t least_weight, Plan& plan) {
    Action& action = plan.actions.emplace_back(action_on(victim, verb, reason));
    action.memory_gain_bytes = memory_gain_bytes(victim);
    if (victim.profile->cpu_weight.value_or(least_weight) < least_weight) action.cpu_weight_target = least_weight;
    return action;
}

}  // namespace

std::int64_t ending_takes_ms(const Settings& settings) { return settings.grace_ms + exit_takes_ms; }

Action& begin_ending(const Container& victim, Reason reason, const Snapshot& snapshot, const Settings& settings,
                     History& history, Plan& plan) {
    const auto now_ms = snapshot.node.monotonic_ms;
    Ending& ending = history.endings[victim.instance];
    ending.reason = reason;
    ending.deadline_ms = now_ms + settings.grace_ms;
    ending.gain_bytes = memory_gain_bytes(victim);
    ending.hard_line_bytes = hard_lines(plan.load);
    history.ended_ms[workload_of(*victim.profile)] = now_ms;
    history.holds.erase(victim.instance);
    history.warned_ms.erase(victim.instance);

    // During its grace it may still be working, so it gets no more than anybody else.
    Action& action = add_signal(victim, Verb::terminate, reason, default_weight, plan);
    action.deadline_in_ms = settings.grace_ms;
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
        ending.hard_line_bytes = hard_lines(plan.load);
    }
    // A kill can fail, so it is repeated at growing intervals.
    ending.deadline_ms = now_ms + std::max(dying_bound_ms, now_ms - *ending.killed_ms);
}

void follow_endings(const Snapshot& snapshot, const Settings& settings, History& history) {
    const auto now_ms = snapshot.node.monotonic_ms;
    std::erase_if(history.ended_ms, [&](const auto& entry) { return now_ms - entry.second > restart_window_ms; });
    if (history.endings.empty()) return;

    std::vector<std::pair<const Container*, Ending*>> present;
    for (auto& [instance, ending] : history.endings) ending.gone_ms = ending.gone_ms.value_or(now_ms);
    for (const Container& container : snapshot.containers) {
        const auto found = history.endings.find(container.instance);
        if (found == history.endings.end()) continue;
        found->second.gone_ms.reset();
        found->second.on_paper = !is_dying(container.state);
        present.emplace_back(&container, &found->second);
    }
    const Load load = measure_load(snapshot, settings, history);
    const bool host_has_room = load.memory[host_gauge].excess_bytes <= 0;
    for (const auto& [victim, ending] : present) {
        ending->gain_bytes = std::max(host_has_room ? 0 : ending->gain_bytes, memory_gain_bytes(*victim));
        ending->stuck = is_stuck(*victim, *ending, now_ms, load);
    }
    std::erase_if(history.endings, [&](const auto& entry) {
        const Ending& ending = entry.second;
        return ending.gone_ms && (ending.on_paper || host_has_room || now_ms - *ending.gone_ms >= dying_bound_ms);
    });
}

bool is_due(const Ending& ending, const Snapshot& snapshot, const Load& load) {
    return !ending.on_paper &&
           (snapshot.node.monotonic_ms >= ending.deadline_ms || (!ending.killed_ms && past_hard_line(ending, load)));
}

bool is_credited(const Container& container, const History& history) {
    const auto found = history.endings.find(container.instance);
    // A log that starts in the middle of an ending shows only the state.
    if (found == history.endings.end()) return is_dying(container.state);
    return !found->second.on_paper && !found->second.stuck;
}

Levels dying_credit_bytes(const Container& victim, const History& history, const Load& load) {
    Levels credit{};
    if (!is_credited(victim, history)) return credit;
    // Its shared memory may stay on the host, but leaves the containers' sum with it.
    credit[node_gauge] = used_bytes(victim);
    credit[host_gauge] = memory_gain_bytes(victim);
    if (const auto found = history.endings.find(victim.instance); found != history.endings.end())
        credit[host_gauge] += unseen_on_host_bytes(found->second, credit[host_gauge], load);
    return credit;
}

Levels dying_credit_bytes(const Snapshot& snapshot, const History& history, const Load& load) {
    Levels credit{};
    for (const Container& container : snapshot.containers) {
        const Levels own = dying_credit_bytes(container, history, load);
        for (const auto gauge : both_gauges) credit[gauge] += own[gauge];
    }
    for (const auto& [instance, ending] : history.endings) {
        if (ending.gone_ms) credit[host_gauge] += unseen_on_host_bytes(ending, 0, load);
    }
    return credit;
}

}  // namespace cgwarden::policy
