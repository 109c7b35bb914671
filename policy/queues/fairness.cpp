#include "policy/queues/fairness.hpp"

#include "policy/endings.hpp"
#include "policy/queues/forecast.hpp"
#include "policy/queues/round.hpp"

#include <algorithm>

namespace cgwarden::policy {

void plan_fairness(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan) {
    const std::vector<Demand>& demands = history.bookings.demands;
    std::vector<Selection> selected;
    if (!settings.queues.all().empty() && !std::ranges::all_of(demands, &Demand::granted))
        selected = select_round(snapshot, demands, settings, history);
    // The forecast is dear, so it is made only when somebody would be taken.
    if (!selected.empty()) {
        if (const auto served = demands_worth_serving(snapshot, settings, history); served.size() < demands.size())
            selected = select_round(snapshot, served, settings, history);
    }

    // A warning lapses unless this round selects its container again.
    const auto warned_ms = std::exchange(history.warned_ms, {});
    const auto now_ms = snapshot.node.monotonic_ms;
    const auto warning_ms = settings.queue_preemption.warning_ms;
    for (const Selection& selection : selected) {
        const Container& victim = *selection.container;
        const auto warned = warned_ms.find(victim.instance);
        if (warned == warned_ms.end()) {
            history.warned_ms[victim.instance] = now_ms;
            Action& action = plan.actions.emplace_back(action_on(victim, Verb::warn, selection.reason));
            action.deadline_in_ms = warning_ms;
            action.why = selection.why;
        } else if (warned->second + warning_ms < now_ms) {
            begin_ending(victim, selection.reason, snapshot, settings, history, plan).why = selection.why;
        } else {
            history.warned_ms.insert(*warned);
        }
    }
}

bool fairness_serves_anybody(const Snapshot& snapshot, const Settings& settings, const History& history) {
    return std::ranges::any_of(demands_worth_serving(snapshot, settings, history), [&](const Demand& demand) {
        return !demand.granted && settings.queues.find_leaf(demand.queue);
    });
}

}  // namespace cgwarden::policy
