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

/// `foregone_bytes` of what the kernel could give back are not counted on.
Need memory_need(const Load& load, const Levels& credit, std::int64_t foregone_bytes) {
    Need need;
    for (const auto gauge : both_gauges) {
        const Gauge& memory = load.memory[gauge];
        const auto bytes = shortage_bytes(memory) - credit[gauge] -
                           std::max<std::int64_t>(0, memory.returnable_bytes - foregone_bytes);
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

struct Choice {
    Need need;
    Candidates victims;
};

Choice choose(const Snapshot& snapshot, const History& history, const Load& load) {
    if (headroom_bytes(load) >= 0) return {};
    const Levels credit = dying_credit_bytes(snapshot, history, load);
    const auto choose_for = [&](const Need& need) -> Choice {
        if (need.bytes == 0 || worth_waiting(snapshot, load, need)) return {};
        const Candidates line = line_up_for_memory(snapshot, history, need.gauge);
        const auto coming_bytes = need.bytes + recent_growth_bytes(snapshot, history.trends);
        return {need, prefer_lasting_relief(line, pick_victims(line, static_cast<double>(need.bytes)),
                                            static_cast<double>(coming_bytes))};
    };
    const auto returnable_bytes = load.memory[host_gauge].returnable_bytes;
    Choice choice = choose_for(memory_need(load, credit, returnable_bytes));

    // What the kernel can give back comes before a kill, unless the victims themselves are about to eat it up.
    std::int64_t grown_bytes = 0;
    for (const Candidate& victim : choice.victims)
        grown_bytes += victim.blame.is_growing ? victim.blame.grown_bytes : 0;
    return grown_bytes >= returnable_bytes ? choice : choose_for(memory_need(load, credit, grown_bytes));
}

}  // namespace

Candidates memory_victims(const Snapshot& snapshot, const History& history, const Load& load) {
    return choose(snapshot, history, load).victims;
}

void plan_memory(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan) {
    if (headroom_bytes(plan.load) >= 0 && snapshot.node.trigger != Trigger::watch)
        history.said_no_memory_victim = false;
    const Choice choice = choose(snapshot, history, plan.load);
    const Need& need = choice.need;
    if (need.bytes == 0) return;

    const auto explain = [&](Action& action) {
        action.memory_needed_bytes = need.bytes;
        action.why = describe(plan.load, need);
    };
    for (const Candidate& victim : choice.victims) {
        explain(begin_ending(*victim.container, Reason::memory, snapshot, settings, history, plan));
    }
    if (choice.victims.empty() && !std::exchange(history.said_no_memory_victim, true))
        explain(plan.actions.emplace_back());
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
        auto step_bytes = std::max((memory.capacity_bytes - memory.used_bytes) / 4, memory.capacity_bytes / 200);
        if (const auto left_bytes = room_bytes + memory.returnable_bytes; left_bytes >= 0)
            step_bytes = std::min(step_bytes, left_bytes);
        levels[gauge] = memory.used_bytes + (room_bytes >= 0 ? room_bytes : step_bytes);
        for (const auto& [instance, ending] : history.endings) {
            if (ending.on_paper || ending.hard_line_bytes[gauge] < memory.used_bytes) continue;
            levels[gauge] = std::min(levels[gauge], ending.hard_line_bytes[gauge]);
        }
    }
    return levels;
}

}  // namespace cgwarden::policy
