#include "policy/decide.hpp"

#include "policy/admission.hpp"
#include "policy/cpu.hpp"
#include "policy/endings.hpp"
#include "policy/escalation.hpp"
#include "policy/load.hpp"
#include "policy/memory.hpp"
#include "policy/queues/fairness.hpp"
#include "policy/shares.hpp"

namespace cgwarden::policy {

Plan decide(const Snapshot& snapshot, const Settings& settings, History& history) {
    Plan plan;
    follow_endings(snapshot, settings, history);
    plan.load = measure_load(snapshot, settings, history);
    escalate_endings(snapshot, settings, history, plan);
    plan_memory(snapshot, settings, history, plan);
    if (snapshot.node.trigger != Trigger::watch) {
        plan_cpu(snapshot, settings, history, plan);
        plan_room_for_guaranteed(snapshot, settings, history, plan);
        plan_fairness(snapshot, settings, history, plan);
        plan_weights(snapshot, history, plan);
        mark_memory(snapshot, history.trends);
    }
    plan.cpu_streak = history.cpu_streak;
    return plan;
}

}  // namespace cgwarden::policy
