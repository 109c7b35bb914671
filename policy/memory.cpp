#include "policy/memory.hpp"

#include "policy/endings.hpp"
#include "policy/load.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace cgwarden::policy {
namespace {

struct Need {
    std::int64_t bytes = 0;
    std::size_t gauge = node_gauge;
};

Need memory_need(const Snapshot& snapshot, const History& history, const Load& load) {
    Need need;
    if (headroom_bytes(load) >= 0) return need;
    const Levels credit = dying_credit_bytes(snapshot, history, load);
    for (const auto gauge : both_gauges) {
        const Gauge& memory = load.memory[gauge];
        const auto bytes = std::min(memory.excess_bytes, memory.surplus_bytes) - credit[gauge];
        if (bytes > need.bytes) need = {bytes, gauge};
    }
    return need;
}

/// A container whose runtime is about to answer may be the real hog: wait while half the headroom lasts.
bool worth_waiting(const Snapshot& snapshot, const Load& load, const Need& need) {
    const Gauge& memory = load.memory[need.gauge];
    if (memory.excess_bytes > memory.capacity_bytes - memory.used_bytes) return false;
    return std::ranges::any_of(snapshot.containers, [&](const Container& container) {
        return container.profile->certainty == Certainty::pending && memory_gain_bytes(container) >= need.bytes;
    });
}

std::string describe(const Load& load, const Need& need) {
    const Gauge& memory = load.memory[need.gauge];
    return fmt::format("{} {} of {} MiB, and the threshold is {} MiB",
                       need.gauge == host_gauge ? "the host uses" : "containers use", memory.used_bytes / mebibyte,
                       memory.capacity_bytes / mebibyte, (memory.used_bytes - memory.excess_bytes) / mebibyte);
}

}  // namespace

Candidates memory_victims(const Snapshot& snapshot, const History& history, const Load& load) {
    const Need need = memory_need(snapshot, history, load);
    if (need.bytes == 0 || worth_waiting(snapshot, load, need)) return {};
    return pick_victims(line_up_for_memory(snapshot, history), static_cast<double>(need.bytes));
}

void plan_memory(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan) {
    if (headroom_bytes(plan.load) >= 0 && snapshot.node.trigger != Trigger::watch)
        history.said_no_memory_victim = false;
    const Need need = memory_need(snapshot, history, plan.load);
    if (need.bytes == 0 || worth_waiting(snapshot, plan.load, need)) return;

    const auto explain = [&](Action& action) {
        action.memory_needed_bytes = need.bytes;
        action.why = describe(plan.load, need);
    };
    const Candidates victims = memory_victims(snapshot, history, plan.load);
    for (const Candidate& victim : victims) {
        explain(begin_ending(*victim.container, Reason::memory, snapshot, settings, history, plan));
    }
    if (victims.empty() && !std::exchange(history.said_no_memory_victim, true)) explain(plan.actions.emplace_back());
}

std::optional<Levels> levels_to_watch(const Snapshot& snapshot, const History& history, const Load& load) {
    const bool anybody_to_take = std::ranges::any_of(snapshot.containers, [&](const Container& container) {
        return may_be_victim(container, history) || is_dying(container.state) ||
               container.profile->certainty == Certainty::pending;
    });
    if (!anybody_to_take) return {};

    const Levels credit = dying_credit_bytes(snapshot, history, load);
    Levels levels{};
    for (const auto gauge : both_gauges) {
        const Gauge& memory = load.memory[gauge];
        const auto room_bytes = credit[gauge] - memory.excess_bytes;
        // Past the threshold with nobody taken, each further step towards the capacity earns a new look.
        const auto step_bytes = std::max((memory.capacity_bytes - memory.used_bytes) / 4, memory.capacity_bytes / 200);
        levels[gauge] = memory.used_bytes + (room_bytes >= 0 ? room_bytes : step_bytes);
        for (const auto& [instance, ending] : history.endings) {
            if (ending.on_paper || ending.hard_line_bytes[gauge] < memory.used_bytes) continue;
            levels[gauge] = std::min(levels[gauge], ending.hard_line_bytes[gauge]);
        }
    }
    return levels;
}

}  // namespace cgwarden::policy
