#include "policy/endings.hpp"

#include "policy/load.hpp"

#include <algorithm>

namespace cgwarden::policy {
namespace {

/// Freed pages wait on per-CPU lists, so the host's figure trails the victim's own.
constexpr std::int64_t host_lag_ms = 1'000;
/// Docker's longest restart delay.
constexpr std::int64_t restart_window_ms = 60'000;

bool past_hard_line(const Ending& ending, const Load& load) {
    return std::ranges::any_of(both_gauges, [&](std::size_t gauge) {
        const Gauge& memory = load.memory[gauge];
        return memory.excess_bytes > 0 && memory.used_bytes > ending.hard_line_bytes[gauge];
    });
}

}  // namespace

Action& begin_ending(const Container& victim, Reason reason, const Snapshot& snapshot, const Settings& settings,
                     History& history, Plan& plan) {
    const auto now_ms = snapshot.node.monotonic_ms;
    Ending& ending = history.endings[victim.instance];
    ending.reason = reason;
    ending.deadline_ms = now_ms + settings.grace_ms;
    ending.gain_bytes = memory_gain_bytes(victim);
    for (const auto gauge : both_gauges) {
        const Gauge& memory = plan.load.memory[gauge];
        const auto from_bytes = memory.used_bytes - std::min<std::int64_t>(0, memory.excess_bytes);
        ending.hard_line_bytes[gauge] = from_bytes + std::max<std::int64_t>(0, memory.capacity_bytes - from_bytes) / 2;
    }
    history.ended_ms[victim.profile->id] = now_ms;
    history.holds.erase(victim.instance);
    history.warned_ms.erase(victim.instance);

    Action& action = plan.actions.emplace_back(action_on(victim, Verb::terminate, reason));
    action.memory_gain_bytes = ending.gain_bytes;
    action.deadline_in_ms = settings.grace_ms;
    return action;
}

void follow_endings(const Snapshot& snapshot, const Settings& settings, History& history) {
    const auto now_ms = snapshot.node.monotonic_ms;
    std::erase_if(history.ended_ms, [&](const auto& entry) { return now_ms - entry.second > restart_window_ms; });
    if (history.endings.empty()) return;

    for (auto& [instance, ending] : history.endings) ending.gone_ms = ending.gone_ms.value_or(now_ms);
    for (const Container& container : snapshot.containers) {
        const auto found = history.endings.find(container.instance);
        if (found == history.endings.end()) continue;
        Ending& ending = found->second;
        ending.gone_ms.reset();
        ending.on_paper = !is_dying(container.state);
        ending.gain_bytes = std::max(ending.gain_bytes, memory_gain_bytes(container));
    }
    const bool host_has_room = measure_load(snapshot, settings, history).memory[host_gauge].excess_bytes <= 0;
    std::erase_if(history.endings, [&](const auto& entry) {
        const Ending& ending = entry.second;
        return ending.gone_ms && (ending.on_paper || host_has_room || now_ms - *ending.gone_ms >= host_lag_ms);
    });
}

void escalate_endings(const Snapshot& snapshot, History& history, Plan& plan) {
    if (history.endings.empty()) return;
    const auto now_ms = snapshot.node.monotonic_ms;
    for (const Container& container : snapshot.containers) {
        const auto found = history.endings.find(container.instance);
        if (found == history.endings.end()) continue;
        Ending& ending = found->second;
        if (container.profile->service_class == Class::guaranteed && !ending.killed_ms) {
            plan.actions.emplace_back(action_on(container, Verb::release, ending.reason)).why =
                "it has become guaranteed";
            history.endings.erase(found);
            continue;
        }
        const bool grace_over = now_ms >= ending.deadline_ms;
        if (ending.on_paper || !(grace_over || (!ending.killed_ms && past_hard_line(ending, plan.load)))) continue;

        // A kill can fail, so it is repeated at growing intervals. Only the first earns credit.
        const bool is_repeat = ending.killed_ms.has_value();
        ending.killed_ms = ending.killed_ms.value_or(now_ms);
        ending.deadline_ms = now_ms + std::max(dying_bound_ms, now_ms - *ending.killed_ms);
        Action& action = plan.actions.emplace_back(action_on(container, Verb::kill, ending.reason));
        action.memory_gain_bytes = memory_gain_bytes(container);
        action.why = grace_over ? "its grace period is over" : "half of the remaining headroom is gone";
        if (is_repeat) action.why = "it is still there after an earlier kill";
    }
}

bool is_credited(const Container& container, const Snapshot& snapshot, const History& history) {
    const auto found = history.endings.find(container.instance);
    // A log that starts in the middle of an ending shows only the state.
    if (found == history.endings.end()) return is_dying(container.state);
    const Ending& ending = found->second;
    return !ending.on_paper && (!ending.killed_ms || snapshot.node.monotonic_ms - *ending.killed_ms < dying_bound_ms);
}

Levels dying_credit_bytes(const Snapshot& snapshot, const History& history, const Load& load) {
    // What a victim has already released counts until the host shows it, but never past the hard line.
    const auto unseen_on_host = [&](const Ending& ending, std::int64_t held_bytes) {
        const bool has_time = load.memory[host_gauge].used_bytes <= ending.hard_line_bytes[host_gauge];
        return has_time ? ending.gain_bytes - held_bytes : 0;
    };
    Levels credit{};
    for (const Container& container : snapshot.containers) {
        if (!is_credited(container, snapshot, history)) continue;
        const auto held_bytes = memory_gain_bytes(container);
        // Its shared memory may stay on the host, but leaves the containers' sum with it.
        credit[node_gauge] += used_bytes(container);
        credit[host_gauge] += held_bytes;
        const auto found = history.endings.find(container.instance);
        if (found != history.endings.end()) credit[host_gauge] += unseen_on_host(found->second, held_bytes);
    }
    for (const auto& [instance, ending] : history.endings) {
        if (ending.gone_ms) credit[host_gauge] += unseen_on_host(ending, 0);
    }
    return credit;
}

}  // namespace cgwarden::policy
