#include "policy/spare.hpp"

#include "policy/growth.hpp"
#include "policy/load.hpp"
#include "policy/pools.hpp"
#include "policy/victims.hpp"

namespace cgwarden::policy {
namespace {

constexpr std::int64_t least_margin_bytes = 2 * drift_bytes;
constexpr double margin_part = 0.02;
constexpr std::int64_t at_work_for_ms = 10'000;

}  // namespace

std::vector<Spare> measure_spare(const Snapshot& snapshot, const History& history, const Load& load) {
    std::vector<Spare> spares(load.memory.size());
    for (const Container& job : snapshot.containers) {
        if (!is_preemptable(*job.profile) || history.ended_in_simulation(job.instance)) continue;
        for_each_gauge(snapshot, job.pool, [&](std::size_t gauge) {
            spares[gauge].total_bytes += history.resident_bytes(job);
            if (load.memory[gauge].surplus_bytes > 0) spares[gauge].jobs.push_back(&job);
        });
    }
    for (std::size_t gauge = 0; gauge < spares.size(); ++gauge) {
        const Gauge& memory = load.memory[gauge];
        Spare& spare = spares[gauge];
        spare.others_bytes = memory.used_bytes - memory.cache_bytes - spare.total_bytes;
        spare.room_bytes = -memory.excess_bytes;
        spare.total_bytes += spare.room_bytes;
        spare.margin_bytes = std::max(least_margin_bytes, portion_bytes(memory.capacity_bytes, margin_part));
        if (const auto marks = history.others_marks_bytes.find(memory.name); marks != history.others_marks_bytes.end())
            spare.surge_bytes = std::max<std::int64_t>(0, spare.others_bytes - std::ranges::min(marks->second));
    }
    return spares;
}

void mark_spare(const std::vector<Spare>& spares, const Snapshot& snapshot, const Load& load, History& history) {
    const auto earlier = std::exchange(history.others_marks_bytes, {});
    for (std::size_t gauge = 0; gauge < spares.size(); ++gauge) {
        if (spares[gauge].jobs.empty()) continue;
        const auto last = earlier.find(load.memory[gauge].name);
        const auto bytes = spares[gauge].others_bytes;
        history.others_marks_bytes[load.memory[gauge].name] = {last == earlier.end() ? bytes : last->second[1], bytes};
    }
    keep_present(history.courses, snapshot);
    for (const Container& job : snapshot.containers) {
        if (!is_preemptable(*job.profile) || history.pauses.contains(job.instance)) continue;
        const Growth growth = growth_of(job, history);
        if (!is_active(job) && !growth.is_new && !growth.goes_on()) continue;
        Course& course = history.courses[job.instance];
        course.active_ms = history.now_ms;
        // A pause must not make its growth look old.
        course.grown_bytes =
            std::max(course.made_up_ms > history.now_ms ? course.grown_bytes : 0, growth.lasting_bytes);
        if (growth.goes_on()) course.grown_ms = history.now_ms;
    }
}

bool is_at_work(const Container& job, const History& history) {
    if (history.course_of(job.instance).active_ms > history.now_ms - at_work_for_ms) return true;
    const Growth growth = growth_of(job, history);
    return growth.is_new || growth.goes_on();
}

}  // namespace cgwarden::policy
