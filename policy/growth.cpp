#include "policy/growth.hpp"

#include "policy/pools.hpp"

#include <algorithm>

namespace cgwarden::policy {
namespace {

/// Over less time than this, even a fast grower may seem to stand still.
constexpr std::int64_t shortest_window_ms = 250;
/// The average trails by this long, which shows up a leak that is too slow to see between two samples.
constexpr double average_lag_ms = 60'000;
/// The kernel's counters move in steps of this much.
constexpr std::int64_t least_recent_bytes = mebibyte / 4;
constexpr std::int64_t least_lasting_bytes = 2 * mebibyte;
/// Growth that is this many times smaller than the main cause's is beside the point.
constexpr std::int64_t minor_ratio = 16;

Trend trend_of(Instance instance, const Trends& trends) {
    const auto found = std::ranges::lower_bound(trends.by_instance, instance, {}, &Trend::instance);
    return found != trends.by_instance.end() && found->instance == instance ? *found : Trend{};
}

}  // namespace

bool Growth::goes_on() const { return recent_bytes >= least_recent_bytes; }

Growth growth_of(const Container& container, const History& history) {
    const Trends& trends = history.trends;
    if (!trends.marked_ms) return {};
    const Trend trend = trend_of(container.instance, trends);
    const bool is_early = history.now_ms - *trends.marked_ms < shortest_window_ms;
    const auto recent_bytes = owned_bytes(container.usage) - (is_early ? trend.earlier_bytes : trend.last_bytes);
    return {recent_bytes,
            std::max(recent_bytes, owned_bytes(container.usage) - static_cast<std::int64_t>(trend.average_bytes)),
            trend.instance == 0};
}

void mark_memory(const Snapshot& snapshot, Trends& trends) {
    const auto now_ms = snapshot.node.monotonic_ms;
    if (trends.marked_ms > now_ms - shortest_window_ms) return;
    // What was there at the first look has not grown. Whatever comes later starts from nothing.
    const bool is_first = !trends.marked_ms;
    const double pull = is_first ? 1 : std::min(1.0, static_cast<double>(now_ms - *trends.marked_ms) / average_lag_ms);
    trends.marked_ms = now_ms;

    std::vector<Trend> marked;
    marked.reserve(snapshot.containers.size());
    for (const Container& container : snapshot.containers) {
        Trend& trend = marked.emplace_back(trend_of(container.instance, trends));
        const auto bytes = owned_bytes(container.usage);
        trend.instance = container.instance;
        trend.earlier_bytes = is_first ? bytes : trend.last_bytes;
        trend.last_bytes = bytes;
        const double gap_bytes = static_cast<double>(bytes) - trend.average_bytes;
        trend.average_bytes += gap_bytes > 0 ? gap_bytes * pull : gap_bytes;
    }
    if (!std::ranges::is_sorted(marked, {}, &Trend::instance)) std::ranges::sort(marked, {}, &Trend::instance);
    trends.by_instance = std::move(marked);
}

std::int64_t recent_growth_bytes(const Snapshot& snapshot, const History& history, std::size_t gauge) {
    std::int64_t bytes = 0;
    for (const Container& container : snapshot.containers) {
        if (counts_on(gauge, container, snapshot) && !history.is_dying(container))
            bytes += growth_of(container, history).recent_bytes;
    }
    return std::max<std::int64_t>(0, bytes);
}

std::vector<Blame> assign_blame(const Snapshot& snapshot, const History& history, std::size_t gauge) {
    std::vector<Blame> blames(snapshot.containers.size());
    std::vector<Growth> growths;
    growths.reserve(blames.size());
    Growth least{least_recent_bytes, least_lasting_bytes};
    for (const Container& container : snapshot.containers) {
        const Growth& growth = growths.emplace_back(growth_of(container, history));
        if (!growth.goes_on() || history.is_dying(container) || !counts_on(gauge, container, snapshot)) continue;
        least = {std::max(least.recent_bytes, growth.recent_bytes / minor_ratio),
                 std::max(least.lasting_bytes, growth.lasting_bytes / minor_ratio)};
    }
    for (std::size_t index = 0; index < blames.size(); ++index) {
        const Growth& growth = growths[index];
        const bool is_growing = growth.recent_bytes >= least.recent_bytes;
        if (is_growing || growth.lasting_bytes >= least.lasting_bytes)
            blames[index] = {is_growing, growth.lasting_bytes};
        // A pause must not make a leak look old.
        const auto instance = snapshot.containers[index].instance;
        if (history.pauses.contains(instance) && history.course_of(instance).grown_bytes >= least.lasting_bytes)
            blames[index].grown_bytes = std::max(growth.lasting_bytes, history.course_of(instance).grown_bytes);
    }
    return blames;
}

}  // namespace cgwarden::policy
