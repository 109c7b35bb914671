#include "policy/paging.hpp"

#include "policy/disk.hpp"
#include "policy/endings.hpp"
#include "policy/format_size.hpp"
#include "policy/load.hpp"
#include "policy/pauses.hpp"
#include "policy/pools.hpp"
#include "policy/victims.hpp"

#include <fmt/format.h>

namespace cgwarden::policy {
namespace {

constexpr std::int64_t paging_poll_ms = 10;
/// Small enough for the disk's protection to have a say between two pieces.
constexpr std::int64_t pieces_in_capacity = 64;
constexpr std::int64_t least_piece_bytes = 4 * drift_bytes;
/// A lull that is shorter than this is not the end of a surge.
constexpr std::int64_t rest_ms = 2'000;
/// A resumed job's pages come back only as it touches them.
constexpr std::int64_t return_takes_ms = 10'000;

std::int64_t pageable_bytes(const Container& job, const Settings& settings, const History& history) {
    const auto bytes = resident_bytes(job, history);
    const bool is_able = may_be_paused(job, settings, history) && !history.course_of(job.instance).refuses_paging;
    return is_able && bytes >= drift_bytes ? bytes : 0;
}

/// Paging would only put off the end of a leak.
bool is_batch_the_cause(const Spare& spare, const Node& node, const History& history) {
    auto grown_bytes = node.memory_unread_growth_bytes > drift_bytes ? node.memory_unread_growth_bytes : 0;
    for (const Container* job : spare.jobs) {
        if (history.pauses.contains(job->instance) || history.endings.contains(job->instance)) continue;
        // It would be growing, were it not held.
        if (history.tests_until_ms.contains(job->instance)) return true;
        if (const Growth growth = growth_of(*job, history); growth.goes_on()) grown_bytes += growth.recent_bytes;
    }
    return grown_bytes > spare.surge_bytes;
}

/// The surge is taken to go on for as long again.
std::int64_t to_page_bytes(const Spare& spare) {
    if (spare.room_bytes >= 0 && spare.surge_bytes < spare.margin_bytes) return 0;
    return spare.surge_bytes + spare.margin_bytes - spare.room_bytes;
}

/// The kernel lets writes to swap pass a disk limit, so the pace is kept here.
Count disk_limit_bytes_per_s(Instance instance, const History& history) {
    const auto limits = history.disk_limits.find(instance);
    if (limits == history.disk_limits.end()) return {};
    Count least;
    for (const auto& [device, limit] : limits->second)
        least = std::min(limit.bytes_per_s, least.value_or(limit.bytes_per_s));
    return std::max(*least, least_write_bytes_per_s);
}

bool is_between_pieces(const Spare& spare, const History& history) {
    return std::ranges::none_of(spare.jobs, [&](const Container* job) {
        const auto pause = history.pauses.find(job->instance);
        return pause != history.pauses.end() && history.pauses_in_force.contains(job->instance) &&
               (pause->second.is_paging || history.now_ms < pause->second.next_piece_ms);
    });
}

void page_a_piece(std::size_t gauge, const Spare& spare, const Snapshot& snapshot, const Settings& settings,
                  History& history, Plan& plan) {
    Candidates line = line_up_for_memory(snapshot, history, gauge);
    std::erase_if(line, [&](const Candidate& one) { return pageable_bytes(*one.container, settings, history) == 0; });
    if (line.empty()) return;
    // Those who are paused anyway go first, and then the largest, so that few have to stop.
    const Container& job =
        *std::ranges::min(line, {}, [&](const Candidate& one) {
             return std::tuple(!history.pauses.contains(one.container->instance), one.container->profile->priority,
                               !history.is_paged_out(one.container->instance), -one.gain);
         }).container;
    const Gauge& memory = plan.load.memory[gauge];
    const auto explain = [&](Action& action) {
        action.pool = memory.name;
        action.memory_needed_bytes = to_page_bytes(spare);
        action.why =
            fmt::format("other work has just taken {}, with {} left under the threshold, and there is swap",
                        format_size(spare.surge_bytes), format_size(std::max<std::int64_t>(0, spare.room_bytes)));
    };
    if (!history.pauses.contains(job.instance)) explain(begin_pause(job, history, plan));

    const Count limit_bytes_per_s = disk_limit_bytes_per_s(job.instance, history);
    const auto most_bytes = std::max(least_piece_bytes, memory.capacity_bytes / pieces_in_capacity);
    const auto bytes = std::min({std::clamp(to_page_bytes(spare), least_piece_bytes, most_bytes),
                                 resident_bytes(job, history), limit_bytes_per_s.value_or(most_bytes)});
    Pause& pause = history.pauses.at(job.instance);
    pause.paged_bytes += bytes;
    pause.is_paging = true;
    pause.next_piece_ms = history.now_ms + (limit_bytes_per_s ? bytes * 1000 / *limit_bytes_per_s : 0);
    Action& action = plan.actions.emplace_back(action_on(job, Verb::page_out, Reason::memory));
    action.memory_gain_bytes = bytes;
    explain(action);
}

/// The room that is left once the surge has gone on, and the resumed jobs have their pages back.
std::int64_t room_for_return_bytes(const Spare& spare, const History& history) {
    auto bytes = spare.room_bytes - spare.surge_bytes - spare.margin_bytes;
    for (const Container* job : spare.jobs) {
        const Course& course = history.course_of(job->instance);
        if (!history.pauses.contains(job->instance) && course.resumed_ms > history.now_ms - return_takes_ms)
            bytes -= std::max<std::int64_t>(0, course.paged_out_from_bytes - used_bytes(*job));
    }
    return bytes;
}

void resume_those_that_fit(const std::vector<Spare>& spares, const Snapshot& snapshot, History& history, Plan& plan) {
    std::vector<const Container*> paged;
    for (const Container& job : snapshot.containers) {
        if (history.is_paged_out(job.instance)) paged.push_back(&job);
    }
    std::ranges::stable_sort(paged, std::greater{}, [](const Container* job) { return job->profile->priority; });
    for (const Container* job : paged) {
        const Pause& pause = history.pauses.at(job->instance);
        const auto out_bytes = pause.began_with_bytes - resident_bytes(*job, history);
        bool fits = history.now_ms >= pause.next_piece_ms + rest_ms;
        for_each_gauge(snapshot, job->pool, [&](std::size_t gauge) {
            fits = fits && (spares[gauge].jobs.empty() || out_bytes < drift_bytes ||
                            out_bytes <= room_for_return_bytes(spares[gauge], history));
        });
        if (fits) resume(*job, "there is room for what it has in swap", history, plan);
    }
}

}  // namespace

bool paging_will_do(const Spare& spare, const Gauge& memory, const Snapshot& snapshot, const Settings& settings,
                    const History& history) {
    if (memory.excess_bytes > memory.capacity_bytes - memory.used_bytes ||
        is_batch_the_cause(spare, snapshot.node, history))
        return false;
    std::int64_t bytes = 0;
    for (const Container* job : spare.jobs) bytes += pageable_bytes(*job, settings, history);
    return std::min(bytes, snapshot.node.swap_free_bytes.value_or(0)) >= std::max(memory.excess_bytes, drift_bytes);
}

void plan_paging(const std::vector<Spare>& spares, const Snapshot& snapshot, const Settings& settings, History& history,
                 Plan& plan) {
    bool is_short = false;
    for (auto gauge = spares.size(); snapshot.node.has_swap && gauge-- > 0;) {
        const Spare& spare = spares[gauge];
        const bool waits_for_dying =
            std::ranges::any_of(spare.jobs, [&](const Container* job) { return is_credited(*job, history); });
        if (to_page_bytes(spare) <= 0 || waits_for_dying ||
            !paging_will_do(spare, plan.load.memory[gauge], snapshot, settings, history))
            continue;
        const bool has_begun = std::ranges::count(plan.actions, Verb::page_out, &Action::verb) > 0;
        if (!has_begun && is_between_pieces(spare, history))
            page_a_piece(gauge, spare, snapshot, settings, history, plan);
        is_short = true;
    }
    if (is_short) plan.alert.look_within_ms(paging_poll_ms);
    if (!history.pauses.empty()) resume_those_that_fit(spares, snapshot, history, plan);
    for (const auto& [instance, pause] : history.pauses) {
        if (pause.paged_bytes > 0 && history.now_ms < pause.next_piece_ms + rest_ms)
            plan.alert.paging.push_back(instance);
    }
}

Count room_until_paging_bytes(const Spare& spare, const Node& node) {
    if (spare.jobs.empty() || !(node.swap_free_bytes > 0) || spare.room_bytes <= spare.margin_bytes) return {};
    // A rise counts twice: as room that has gone, and as a surge.
    return std::max(spare.margin_bytes, (spare.room_bytes - spare.margin_bytes - spare.surge_bytes) / 2);
}

void note_paging_outcome(const Action& action, bool succeeded, History& history) {
    if (const auto pause = history.pauses.find(action.instance); pause != history.pauses.end())
        pause->second.is_paging = false;
    if (!succeeded) history.courses[action.instance].refuses_paging = true;
}

}  // namespace cgwarden::policy
