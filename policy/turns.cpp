#include "policy/turns.hpp"

#include "policy/endings.hpp"
#include "policy/format_size.hpp"
#include "policy/growth.hpp"
#include "policy/load.hpp"
#include "policy/pauses.hpp"
#include "policy/victims.hpp"

#include <fmt/format.h>

namespace cgwarden::policy {
namespace {

/// With nothing better to go by, a job may add this many times what it has lately added.
constexpr std::int64_t growth_to_come = 3;
/// How long a job that has stopped growing keeps its claim: on the rest of its request, and on a mere guess.
constexpr std::int64_t request_claim_ms = 10'000;
constexpr std::int64_t guess_claim_ms = 500;
/// Turns outlast the crowding, or each job's end would be shared out among all the rest, and leave them half done.
constexpr std::int64_t turns_last_ms = 20'000;
constexpr std::int64_t looks_across_spare = 32;

/// Pauses begin with this much of the spare memory left, and a guess claims no more.
std::int64_t reserve_bytes(const Spare& spare) { return spare.total_bytes / 4; }
/// With more than this left they never begin, whatever the claims.
std::int64_t ample_bytes(const Spare& spare) { return spare.total_bytes / 2; }

/// A job's place in line.
struct JobClaim {
    const Container* job;
    std::int64_t bytes;  ///< What it may still add.
    bool can_wait;       ///< It is growing or paused, and may be paused.
    std::tuple<bool, bool, std::int64_t, double, Instance> order;
};

std::optional<JobClaim> claim_of(const Container& job, const Spare& spare, const Settings& settings,
                                 const History& history) {
    if (!may_be_victim(job, history) || history.is_paged_out(job.instance)) return {};
    const bool is_paused = history.pauses.contains(job.instance);
    const Course& course = history.course_of(job.instance);
    const Growth growth = growth_of(job, history);
    const auto grown_bytes = is_paused ? course.grown_bytes : std::max(course.grown_bytes, growth.lasting_bytes);

    // A request that could never be met is a mere ceiling, and says nothing about the job's end.
    const Count request_bytes = job.profile->memory_request_bytes;
    const bool has_goal = request_bytes && request_bytes <= spare.total_bytes;
    const auto goal_bytes = std::max<std::int64_t>(1, has_goal ? *request_bytes : ample_bytes(spare));
    const auto to_goal_bytes = goal_bytes - resident_bytes(job, history);
    // As a part, so that newcomers do not keep overtaking jobs that are half done.
    const double part_left = static_cast<double>(to_goal_bytes) / static_cast<double>(goal_bytes);
    const bool is_within = has_goal && to_goal_bytes > 0;
    const bool grows = is_paused || growth.goes_on();
    if (!is_paused && grown_bytes < drift_bytes) return {};
    if (!grows && course.grown_ms <= history.now_ms - (is_within ? request_claim_ms : guess_claim_ms)) return {};

    const auto guess_bytes = growth_to_come * (has_goal && !is_within ? -to_goal_bytes : grown_bytes);
    const auto bytes = is_within ? std::min(to_goal_bytes, std::max(reserve_bytes(spare), guess_bytes))
                                 : std::min({reserve_bytes(spare), guess_bytes, growth_to_come * grown_bytes});
    const bool yields = may_be_paused(job, settings, history);
    const bool is_patient = waited_ms(job.instance, history) < settings.max_pause_ms / 2;
    return JobClaim{
        &job, bytes, grows && yields, {yields, is_patient, -job.profile->priority, part_left, job.instance}};
}

bool takes_turns(const std::string& gauge, const History& history) {
    const auto crowded = history.crowded_ms.find(gauge);
    return crowded != history.crowded_ms.end() && history.now_ms - crowded->second < turns_last_ms;
}

/// The jobs that should wait, each with the gauge that it waits for.
using Waiters = std::map<Instance, std::pair<JobClaim, std::size_t>>;

/// Waiting for crumbs, or for jobs that are doing nothing, helps nobody.
bool is_worth_waiting(const JobClaim& claim, const Spare& spare, const Waiters& waiters, const History& history) {
    std::int64_t coming_bytes = 0;
    for (const Container* other : spare.jobs) {
        const bool runs = !waiters.contains(other->instance) && !history.is_paged_out(other->instance);
        if (history.is_dying(*other) ? is_credited(*other, history) : runs && is_at_work(*other, history))
            coming_bytes += memory_gain_bytes(*other);
    }
    return coming_bytes > std::min(claim.bytes, resident_bytes(*claim.job, history) / 4);
}

/// Returns whether the gauge is so crowded that jobs have to wait, turns or no turns.
bool find_waiters(std::size_t gauge, const Spare& spare, bool has_turns, const Settings& settings,
                  const History& history, Waiters& waiters) {
    if (spare.jobs.size() < 2 || (!has_turns && spare.room_bytes >= ample_bytes(spare))) return false;
    std::vector<JobClaim> line;
    for (const Container* job : spare.jobs) {
        if (const auto claim = claim_of(*job, spare, settings, history)) line.push_back(*claim);
    }
    std::ranges::sort(line, {}, &JobClaim::order);
    auto left_bytes = spare.room_bytes - spare.margin_bytes;
    const bool is_crowded = !line.empty() && spare.room_bytes < ample_bytes(spare) &&
                            left_bytes < std::max(reserve_bytes(spare), line.front().bytes);
    if (!is_crowded && !has_turns) return false;

    const JobClaim* first_waiter = nullptr;
    for (const JobClaim& claim : line) {
        // A job needs more to be resumed than to go on, so that it does not flap. The first may use all that is left.
        const bool is_paused = history.pauses.contains(claim.job->instance);
        const auto needed_bytes = &claim == line.data() ? (is_paused ? std::min(claim.bytes, spare.margin_bytes) : 0)
                                                        : claim.bytes / (is_paused ? 1 : 2);
        if (claim.can_wait && (first_waiter != nullptr || left_bytes < needed_bytes)) {
            waiters.try_emplace(claim.job->instance, claim, gauge);
            if (first_waiter == nullptr) first_waiter = &claim;
        }
        left_bytes -= claim.bytes;
    }
    if (first_waiter != nullptr && !is_worth_waiting(*first_waiter, spare, waiters, history))
        waiters.erase(first_waiter->job->instance);
    return is_crowded &&
           std::ranges::any_of(line, [&](const JobClaim& one) { return waiters.contains(one.job->instance); });
}

}  // namespace

void plan_turns(const std::vector<Spare>& spares, const Snapshot& snapshot, const Settings& settings, History& history,
                Plan& plan) {
    Waiters waiters;
    std::vector<std::string> crowded;
    for (auto gauge = spares.size(); gauge-- > 0;) {
        const Gauge& memory = plan.load.memory[gauge];
        if (find_waiters(gauge, spares[gauge], takes_turns(memory.name, history), settings, history, waiters))
            crowded.push_back(memory.name);
    }
    if (waiters.empty() && history.pauses.empty()) return;
    for (const Container& job : snapshot.containers) {
        const auto waiter = waiters.find(job.instance);
        const bool is_paused = history.pauses.contains(job.instance);
        if (waiter == waiters.end()) {
            if (is_paused && !history.is_paged_out(job.instance)) resume(job, "it is its turn", history, plan);
        } else if (!is_paused) {
            const auto& [claim, gauge] = waiter->second;
            Action& action = begin_pause(job, history, plan);
            action.pool = plan.load.memory[gauge].name;
            action.memory_needed_bytes = claim.bytes;
            action.why =
                fmt::format("it may need {} more, and waits for other jobs, with {} left under the threshold",
                            format_size(claim.bytes), format_size(std::max<std::int64_t>(0, spares[gauge].room_bytes)));
        }
    }
    // A replay sees no other steps.
    if (!is_sample(snapshot.node.trigger) && plan.actions.empty()) return;
    std::erase_if(history.crowded_ms, [&](const auto& entry) { return !takes_turns(entry.first, history); });
    for (const std::string& name : crowded) history.crowded_ms[name] = history.now_ms;
}

Count room_until_turns_bytes(const Spare& spare, const Gauge& memory, const Settings& settings,
                             const History& history) {
    const auto left_bytes = spare.room_bytes - spare.margin_bytes;
    if (spare.jobs.size() < 2 || spare.room_bytes < 0 || std::ranges::none_of(spare.jobs, [&](const Container* job) {
            return may_be_paused(*job, settings, history) && is_at_work(*job, history);
        }))
        return {};
    const auto step_bytes = std::max(drift_bytes, spare.total_bytes / looks_across_spare);
    if (left_bytes < 0) return drift_bytes;
    return std::max(takes_turns(memory.name, history) ? 0 : spare.room_bytes - ample_bytes(spare),
                    std::min(left_bytes, step_bytes));
}

}  // namespace cgwarden::policy
