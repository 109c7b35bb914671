#include "policy/cpu.hpp"

#include "policy/cpu_waits.hpp"
#include "policy/endings.hpp"
#include "policy/load.hpp"
#include "policy/shares.hpp"
#include "policy/victims.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace cgwarden::policy {
namespace {

/// Sums of percentages carry rounding noise, which must not count as being above a threshold.
constexpr double noise = 1e-9;
/// One quiet sample may be a quota period falling badly. A lull is two of each.
constexpr std::int64_t calm_samples_before_release = 2;
constexpr std::int64_t calm_ms_before_release = 200;
constexpr double hold_average_lag_ms = 1'000;
/// A container that uses less than this part of its limit no longer feels it.
constexpr double unfelt_part = 0.7;

/// Until it is measured, a container is taken to use all that it is allowed.
Hold hold_for(const Action& action) {
    return {action.verb == Verb::freeze, *action.cpu_limit_cores, *action.cpu_limit_cores};
}

/// systemd stores quotas in whole percent.
double whole_percent(double cores) { return std::max(least_quota_cores, std::floor(cores * 100 + noise) / 100); }

/// Throttling and releasing both aim between the two thresholds, so that neither sets off the other.
double resting_part(const Settings& settings) {
    return std::lerp(settings.preemption.cpu, settings.admission.cpu, 0.25);
}

/// Many jobs share what one would keep of each core.
double floor_cores(const Snapshot& snapshot, const History& history) {
    const auto jobs = std::ranges::count_if(
        snapshot.containers, [&](const Container& one) { return is_active(one) && may_be_victim(one, history); });
    return whole_percent(throttle_floor_cores *
                         std::min(1.0, snapshot.node.cores / static_cast<double>(std::max<std::int64_t>(1, jobs))));
}

class Reclaimer {
public:
    Reclaimer(const Shortfall& shortfall, const Snapshot& snapshot, const Settings& settings, History& history,
              Plan& plan)
        : shortfall_(shortfall), snapshot_(snapshot), settings_(settings), history_(history), plan_(plan) {}

    void reclaim() {
        const double excess = std::min(history_.reclaim_cpu * node_.cores, plan_.load.cores_surplus);
        is_over_allocated_ = excess > noise;
        need_ = std::max(excess, shortfall_.cores);
        for (const Container& container : snapshot_.containers) {
            if (is_credited(container, history_)) need_ -= cores_used(container, history_);
        }
        if (need_ <= noise) return;

        const bool throttles = settings_.cpu_action == CpuAction::throttle;
        const double kept_cores = throttles ? floor_cores(snapshot_, history_) : 0;
        const Candidates victims = pick_victims(line_up_above(kept_cores), need_ - noise);
        if (victims.empty()) {
            if (!std::exchange(history_.said_no_cpu_victim, true)) explain(plan_.actions.emplace_back());
            return;
        }
        if (throttles) return throttle(kept_cores);
        for (const Candidate& victim : victims) {
            if (settings_.cpu_action == CpuAction::freeze) {
                hold(*victim.container, Verb::freeze, 0);
            } else {
                explain(begin_ending(*victim.container, Reason::cpu, snapshot_, settings_, history_, plan_));
            }
        }
    }

private:
    [[nodiscard]] Candidates line_up_above(double kept_cores) const {
        return line_up(snapshot_, history_, [&](const Container& container) {
            const auto instance = container.instance;
            const double cores = cores_used(container, history_);
            const bool can_be_held =
                !history_.hold_retry_ms.contains(instance) && !history_.tests_until_ms.contains(instance);
            const bool can_be_taken = (settings_.cpu_action == CpuAction::kill || can_be_held) &&
                                      (is_over_allocated_ || shortfall_.culprits.contains(instance));
            const double vcores = vcores_of(*container.profile, settings_.shares).value_or(0);
            return Candidate{&container, can_be_taken ? cores - kept_cores : 0,
                             cores - vcores * node_.cores / node_.vcores};
        });
    }

    void throttle(double kept_cores) {
        const double part = resting_part(settings_);
        const auto left_for = [&](const Container& container, double of_cores) {
            return cores_left_for(container, of_cores, snapshot_, history_, plan_.load);
        };
        double to_cut = std::min(plan_.load.cores_used - node_.cores * part, plan_.load.cores_surplus);
        if (shortfall_.worst != nullptr)
            to_cut = std::max(to_cut, shortfall_.cores - left_for(*shortfall_.worst, part));

        std::vector<std::pair<const Container*, double>> limits;
        for (const Candidate& job : line_up_above(0)) {
            const double cut = std::clamp(job.gain - kept_cores, 0.0, std::max(0.0, to_cut));
            to_cut -= cut;
            // Where the cores are full, a job that was left alone would take up what the others give.
            const bool would_spread = job.gain >= least_quota_cores &&
                                      !history_.holds.contains(job.container->instance) &&
                                      left_for(*job.container, settings_.preemption.cpu) < 0;
            if (cut > noise || would_spread) limits.emplace_back(job.container, std::max(kept_cores, job.gain - cut));
        }
        for (const auto& [container, cores] : limits) hold(*container, Verb::throttle, whole_percent(cores));
    }

    void hold(const Container& container, Verb verb, double limit_cores) {
        Action& action = plan_.actions.emplace_back(action_on(container, verb, Reason::cpu));
        action.cpu_limit_cores = limit_cores;
        history_.holds[container.instance] = hold_for(action);
        explain(action);
    }

    void explain(Action& action) const {
        action.reason = Reason::cpu;
        action.cores_needed = need_;
        const auto samples = settings_.max_cpu_overruns + 1;
        const Container* worst = shortfall_.worst;
        action.why =
            worst == nullptr
                ? fmt::format("containers use {:.2f} of {:g} cores, over the threshold for {} samples",
                              plan_.load.cores_used, node_.cores, samples)
                : fmt::format("{} waits for CPU {:.0f}% of the time, and its cores have been full for {} samples",
                              name_or_short_id(worst->profile->name, worst->profile->id),
                              *worst->contention.cpu_stall_percent, samples);
    }

    const Shortfall& shortfall_;
    const Snapshot& snapshot_;
    const Node& node_ = snapshot_.node;
    const Settings& settings_;
    History& history_;
    Plan& plan_;
    double need_ = 0;
    bool is_over_allocated_ = false;
};

void release(const Container& container, Real limit_cores, std::string why, History& history, Plan& plan) {
    Action& action = plan.actions.emplace_back(action_on(container, Verb::release, Reason::cpu));
    action.cpu_limit_cores = limit_cores;
    action.why = std::move(why);
    history.holds.erase(container.instance);
    if (limit_cores) history.holds[container.instance] = hold_for(action);
}

void release_a_step(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan) {
    const auto held = line_up(snapshot, history, [&](const Container& container) {
        const auto instance = container.instance;
        const bool is_held = history.holds.contains(instance) && !history.tests_until_ms.contains(instance);
        return Candidate{&container, is_held ? 1.0 : 0.0, 0};
    });
    const auto why = fmt::format("containers use {:.2f} of {:g} cores, which leaves room", plan.load.cores_used,
                                 snapshot.node.cores);
    const double part = resting_part(settings);
    Load load = plan.load;
    for (auto last = held.rbegin(); last != held.rend(); ++last) {
        const Container& container = *last->container;
        const double limit = history.holds.at(container.instance).cpu_limit_cores;
        const double room = std::min(snapshot.node.cores * part - load.cores_used,
                                     cores_left_for(container, part, snapshot, history, load));
        if (cores_used(container, history) < limit * unfelt_part && room >= 0) {
            release(container, {}, why, history, plan);
        } else if (room >= throttle_floor_cores) {
            const double step = std::min(room, std::max(limit, snapshot.node.cores / 8));
            load.cores_used += step;
            load.host_cores_used += step;
            release(container, whole_percent(limit + step), why, history, plan);
        }
    }
}

void drop_lapsed_holds(const Snapshot& snapshot, History& history, Plan& plan) {
    if (history.holds.empty()) return;
    for (const Container& container : snapshot.containers) {
        if (history.holds.contains(container.instance) && !may_be_victim(container, history))
            release(container, {}, "it may no longer be preempted", history, plan);
    }
}

}  // namespace

bool is_cpu_overrun(const Node& node, const Settings& settings, const Load& load) {
    return load.cores_used / node.cores > settings.preemption.cpu + noise;
}

void follow_holds(const Snapshot& snapshot, History& history) {
    const auto now_ms = snapshot.node.monotonic_ms;
    std::erase_if(history.hold_retry_ms, [&](const auto& retry) { return retry.second <= now_ms; });
    keep_present(history.holds_in_force, snapshot);
    keep_present(history.holds, snapshot);
    if (history.holds.empty()) return;
    const double pull = std::min(1.0, static_cast<double>(history.sample_span_ms) / hold_average_lag_ms);
    for (const Container& container : snapshot.containers) {
        const auto hold = history.holds.find(container.instance);
        if (hold == history.holds.end()) continue;
        double& average_cores = hold->second.average_cores;
        average_cores = std::lerp(average_cores, container.usage.cpu_percent.value_or(0) / 100, pull);
    }
}

void note_hold_outcome(const Action& action, bool succeeded, History& history) {
    // systemd's answer can come after a SIGTERM or a pause, which has lifted every hold.
    if (history.endings.contains(action.instance) || history.pauses.contains(action.instance)) return;
    if (succeeded) {
        history.holds_in_force.erase(action.instance);
        if (action.cpu_limit_cores) history.holds_in_force[action.instance] = hold_for(action);
        return;
    }
    history.holds.erase(action.instance);
    if (const auto earlier = history.holds_in_force.find(action.instance); earlier != history.holds_in_force.end())
        history.holds.insert(*earlier);
    if (action.verb != Verb::release) history.hold_retry_ms[action.instance] = history.now_ms + hold_retry_pause_ms;
}

void plan_cpu(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan) {
    drop_lapsed_holds(snapshot, history, plan);
    if (snapshot.node.trigger == Trigger::resume) history.cpu_streak = history.calm_streak = 0;

    const double used = plan.load.cores_used / snapshot.node.cores;
    const Shortfall shortfall = measure_shortfall(snapshot, history, plan.load, settings.preemption.cpu);
    const bool overrun = is_cpu_overrun(snapshot.node, settings, plan.load) || shortfall.cores > 0;
    // A calm begins under the admission threshold, and lasts until all that is spare has been given back.
    const double calm_part = history.calm_streak < calm_samples_before_release
                                 ? settings.admission.cpu
                                 : std::max(settings.admission.cpu, resting_part(settings) - 0.01);
    history.cpu_streak = overrun ? history.cpu_streak + 1 : 0;
    history.calm_streak = used < calm_part && !overrun ? history.calm_streak + 1 : 0;
    if (history.calm_streak == 0) history.busy_ms = snapshot.node.monotonic_ms;
    if (!overrun) history.said_no_cpu_victim = false;

    if (history.cpu_streak > settings.max_cpu_overruns) {
        history.cpu_streak = 0;
        history.reclaim_cpu = std::max(0.0, used - settings.preemption.cpu);
        Reclaimer(shortfall, snapshot, settings, history, plan).reclaim();
    } else if (history.calm_streak >= calm_samples_before_release && !history.holds.empty() &&
               snapshot.node.monotonic_ms - history.busy_ms >= calm_ms_before_release) {
        release_a_step(snapshot, settings, history, plan);
    }
}

}  // namespace cgwarden::policy
