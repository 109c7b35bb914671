#include "policy/pauses.hpp"

#include "policy/growth.hpp"
#include "policy/victims.hpp"

namespace cgwarden::policy {
namespace {

/// Nothing announces that memory has been freed.
constexpr std::int64_t paused_poll_ms = 100;

/// Why a pause has to end now, or null.
const char* why_lapsed(const Container& job, const Pause& pause, const Settings& settings, const History& history) {
    if (pause.is_lifted) return "somebody else has thawed it, or frozen it too";
    if (job.is_awaited) return "somebody is waiting to stop it, or to run a command in it";
    if (waited_ms(job.instance, history) >= settings.max_pause_ms) return "it has been paused for max_pause";
    return may_be_paused(job, settings, history) ? nullptr : "it may no longer be paused";
}

}  // namespace

bool may_be_paused(const Container& job, const Settings& settings, const History& history) {
    return may_be_victim(job, history) && !job.is_awaited && !history.hold_retry_ms.contains(job.instance) &&
           job.profile->memory_action.value_or(settings.memory_action) == MemoryAction::pause &&
           history.course_of(job.instance).exempt_until_ms <= history.now_ms;
}

std::int64_t waited_ms(Instance instance, const History& history) {
    const auto pause = history.pauses.find(instance);
    const auto since_ms = pause == history.pauses.end() ? history.now_ms : pause->second.since_ms;
    return std::max<std::int64_t>(0, history.course_of(instance).made_up_ms - since_ms) + history.now_ms - since_ms;
}

Action& begin_pause(const Container& job, History& history, Plan& plan) {
    Course& course = history.courses[job.instance];
    course.grown_bytes = std::max(course.grown_bytes, growth_of(job, history).lasting_bytes);
    history.pauses[job.instance] = {.since_ms = history.now_ms, .began_with_bytes = used_bytes(job)};
    // They share the freezer, and the release lifts them all.
    history.holds.erase(job.instance);
    history.tests_until_ms.erase(job.instance);
    return plan.actions.emplace_back(action_on(job, Verb::pause, Reason::memory));
}

void close_pause(Instance instance, History& history) {
    const auto pause = history.pauses.find(instance);
    if (pause == history.pauses.end()) return;
    const bool was_real = history.pauses_in_force.contains(instance) || pause->second.is_lifted;
    const auto paused_ms = was_real ? history.now_ms - pause->second.since_ms : 0;
    Course& course = history.courses[instance];
    course.made_up_ms = history.now_ms + waited_ms(instance, history);
    course.paused_ms += paused_ms;
    history.paused_ms += paused_ms;
    history.pauses.erase(pause);
}

void resume(const Container& job, std::string why, History& history, Plan& plan) {
    Course& course = history.courses[job.instance];
    // It keeps its claim until it has had the time to use it.
    course.active_ms = course.grown_ms = course.resumed_ms = history.now_ms;
    course.paged_out_from_bytes =
        history.is_paged_out(job.instance) ? history.pauses.at(job.instance).began_with_bytes : 0;
    close_pause(job.instance, history);
    plan.actions.emplace_back(action_on(job, Verb::release, Reason::memory)).why = std::move(why);
}

void end_lapsed_pauses(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan) {
    if (history.pauses.empty() && history.pauses_in_force.empty()) return;
    auto gone = history.pauses;
    for (const Container& job : snapshot.containers) {
        const auto pause = gone.extract(job.instance);
        if (pause) {
            const char* why = why_lapsed(job, pause.mapped(), settings, history);
            if (why == nullptr) continue;
            history.courses[job.instance].exempt_until_ms = history.now_ms + settings.max_pause_ms;
            resume(job, why, history, plan);
        } else if (is_sample(snapshot.node.trigger) && history.pauses_in_force.contains(job.instance) &&
                   !history.endings.contains(job.instance)) {
            plan.actions.emplace_back(action_on(job, Verb::release, Reason::memory)).why = "the last thaw failed";
        }
    }
    if (!is_sample(snapshot.node.trigger)) return;
    for (const auto& [instance, pause] : gone) close_pause(instance, history);
    std::erase_if(history.pauses_in_force, [&](Instance instance) {
        return !history.pauses.contains(instance) && std::ranges::count(plan.actions, instance, &Action::instance) == 0;
    });
}

void watch_pauses(const History& history, Alert& alert) {
    if (history.pauses.empty()) return;
    alert.look_within_ms(paused_poll_ms);
    for (const auto& [instance, pause] : history.pauses) alert.paused.push_back(instance);
}

void note_pause_outcome(const Action& action, bool succeeded, History& history) {
    if (action.verb == Verb::release) {
        // A throttle's release can be answered after a later pause.
        if (succeeded && !history.pauses.contains(action.instance)) history.pauses_in_force.erase(action.instance);
    } else if (succeeded) {
        history.pauses_in_force.insert(action.instance);
        history.holds_in_force.erase(action.instance);
    } else {
        history.pauses.erase(action.instance);
        history.courses[action.instance].exempt_until_ms = history.now_ms + hold_retry_pause_ms;
        if (const auto hold = history.holds_in_force.find(action.instance); hold != history.holds_in_force.end())
            history.holds.insert(*hold);
    }
}

}  // namespace cgwarden::policy
