#include "policy/cpu.hpp"

#include "policy/endings.hpp"
#include "policy/load.hpp"
#include "policy/victims.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace cgwarden::policy {
namespace {

/// Sums of percentages carry rounding noise, which must not count as being above a threshold.
constexpr double noise = 1e-9;
/// One quiet sample may be a quota period falling badly; two are a lull.
constexpr std::int64_t calm_samples_before_release = 2;
/// A container that uses less than this part of its limit no longer feels it.
constexpr double unfelt_part = 0.7;

/// systemd stores quotas in whole percent.
double whole_percent(double cores) { return std::max(throttle_floor_cores, std::floor(cores * 100 + noise) / 100); }

/// Throttling and releasing both aim midway between the two thresholds, so that neither sets off the other.
double resting_cores(const Node& node, const Settings& settings) {
    return node.cores * (settings.preemption.cpu + settings.admission.cpu) / 2;
}

void reclaim(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan) {
    const Node& node = snapshot.node;
    double need = std::min(plan.reclaim_cpu * node.cores, plan.load.cores_surplus);
    for (const Container& container : snapshot.containers) {
        if (is_credited(container, history)) need -= cores_used(container, history);
    }
    if (need <= noise) return;

    const double kept_cores = settings.cpu_action == CpuAction::throttle ? throttle_floor_cores : 0;
    const auto line = line_up(snapshot, history, [&](const Container& container) {
        const double cores = cores_used(container, history);
        return Candidate{&container, cores - kept_cores,
                         cores - container.share.vcores.value_or(0) * node.cores / node.vcores};
    });
    const Candidates victims = pick_victims(line, need - noise);

    const auto explain = [&](Action& action) {
        action.reason = Reason::cpu;
        action.cores_needed = need;
        action.why = fmt::format("containers use {:.2f} of {:g} cores, over the threshold for {} samples",
                                 plan.load.cores_used, node.cores, settings.max_cpu_overruns + 1);
    };
    if (victims.empty() && !std::exchange(history.said_no_cpu_victim, true)) explain(plan.actions.emplace_back());

    double to_cut = std::min(plan.load.cores_used - resting_cores(node, settings), plan.load.cores_surplus);
    for (const Candidate& victim : victims) {
        const Container& container = *victim.container;
        if (settings.cpu_action == CpuAction::kill) {
            explain(begin_ending(container, Reason::cpu, snapshot, settings, history, plan));
            continue;
        }
        const bool freezes = settings.cpu_action == CpuAction::freeze;
        const double cut = std::min(victim.gain, to_cut);
        to_cut -= cut;
        const double limit_cores = freezes ? 0 : whole_percent(cores_used(container, history) - cut);
        history.holds[container.instance] = {limit_cores};
        Action& action =
            plan.actions.emplace_back(action_on(container, freezes ? Verb::freeze : Verb::throttle, Reason::cpu));
        action.cpu_limit_cores = limit_cores;
        explain(action);
    }
}

void release(const Container& container, Real limit_cores, std::string why, History& history, Plan& plan) {
    if (limit_cores) {
        history.holds[container.instance] = {*limit_cores};
    } else {
        history.holds.erase(container.instance);
    }
    Action& action = plan.actions.emplace_back(action_on(container, Verb::release, Reason::cpu));
    action.cpu_limit_cores = limit_cores;
    action.why = std::move(why);
}

void release_a_step(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan) {
    const auto held = line_up(snapshot, history, [&](const Container& container) {
        return Candidate{&container, history.holds.contains(container.instance) ? 1.0 : 0.0, 0};
    });
    const auto why = fmt::format("containers use {:.2f} of {:g} cores, under the admission threshold",
                                 plan.load.cores_used, snapshot.node.cores);
    double room = resting_cores(snapshot.node, settings) - plan.load.cores_used;
    for (auto last = held.rbegin(); last != held.rend(); ++last) {
        const Container& container = *last->container;
        const double limit = history.holds.at(container.instance).cores;
        if (cores_used(container, history) < limit * unfelt_part) {
            release(container, {}, why, history, plan);
        } else if (room >= throttle_floor_cores) {
            const double step = std::min(room, std::max(limit, snapshot.node.cores / 8));
            room -= step;
            release(container, whole_percent(limit + step), why, history, plan);
        }
    }
}

void drop_lapsed_holds(const Snapshot& snapshot, History& history, Plan& plan) {
    if (history.holds.empty()) return;
    std::set<Instance> present;
    for (const Container& container : snapshot.containers) {
        if (!history.holds.contains(container.instance)) continue;
        present.insert(container.instance);
        if (!may_be_victim(container, history)) release(container, {}, "it may no longer be preempted", history, plan);
    }
    std::erase_if(history.holds, [&](const auto& hold) { return !present.contains(hold.first); });
}

}  // namespace

bool is_cpu_overrun(const Node& node, const Settings& settings, const Load& load) {
    return load.cores_used / node.cores > settings.preemption.cpu + noise;
}

void plan_cpu(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan) {
    drop_lapsed_holds(snapshot, history, plan);
    if (snapshot.node.trigger == Trigger::resume) history.cpu_streak = history.calm_streak = 0;

    const double used = plan.load.cores_used / snapshot.node.cores;
    const bool overrun = is_cpu_overrun(snapshot.node, settings, plan.load);
    history.cpu_streak = overrun ? history.cpu_streak + 1 : 0;
    history.calm_streak = used < settings.admission.cpu ? history.calm_streak + 1 : 0;
    if (!overrun) history.said_no_cpu_victim = false;

    if (history.cpu_streak > settings.max_cpu_overruns) {
        history.cpu_streak = 0;
        plan.reclaim_cpu = used - settings.preemption.cpu;
        reclaim(snapshot, settings, history, plan);
    } else if (history.calm_streak >= calm_samples_before_release && !history.holds.empty()) {
        release_a_step(snapshot, settings, history, plan);
    }
}

}  // namespace cgwarden::policy
