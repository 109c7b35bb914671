#include "policy/spare.hpp"

#include "policy/growth.hpp"
#include "policy/load.hpp"
#include "policy/pools.hpp"
#include "policy/victims.hpp"

namespace cgwarden::policy {
namespace {

constexpr std::int64_t least_margin_bytes = 2 * drift_bytes;
constexpr double margin_part = 0.02;
constexpr std::int64_t surge_window_ms = 3'000;
constexpr std::int64_t at_work_for_ms = 10'000;

}  // namespace

std::vector<Spare> measure_spare(const Snapshot& snapshot, const History& history, const Load& load) {
    std::vector<Spare> spares(load.memory.size());
    for (const auto slot : load.job_slots) {
        const Container& job = snapshot.containers[slot];
        for_each_gauge(snapshot, job.pool, [&](std::size_t gauge) {
            spares[gauge].total_bytes += resident_bytes(job, history);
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
        const auto marks = history.others_marks_bytes.find(memory.name);
        if (marks == history.others_marks_bytes.end()) continue;
        // Growth that no reading shows yet may be a job's.
        const auto known_bytes = spare.others_bytes - snapshot.node.memory_unread_growth_bytes;
        for (const auto& [ms, bytes] : marks->second)
            spare.surge_bytes = std::max(spare.surge_bytes, known_bytes - bytes);
    }
    return spares;
}

void mark_spare(const std::vector<Spare>& spares, const Snapshot& snapshot, const Load& load, History& history) {
    auto earlier = std::exchange(history.others_marks_bytes, {});
    for (std::size_t gauge = 0; gauge < spares.size(); ++gauge) {
        if (spares[gauge].jobs.empty()) continue;
        const std::string& name = load.memory[gauge].name;
        auto& marks = history.others_marks_bytes[name] = std::move(earlier[name]);
        marks[history.now_ms] = spares[gauge].others_bytes;
        while (marks.size() > 2 && marks.begin()->first < history.now_ms - surge_window_ms) marks.erase(marks.begin());
    }
    keep_present(history.courses, snapshot);
    for (const auto slot : load.job_slots) {
        const Container& job = snapshot.containers[slot];
        if (history.pauses.contains(job.instance)) continue;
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
