#include "policy/lift.hpp"

#include "policy/shares.hpp"

#include <algorithm>

namespace cgwarden::policy {
namespace {

/// Each change rewrites every sibling, so changes that follow each other closely are at least this large.
constexpr double least_step = 1.2;
constexpr double dead_band = 1.25;
constexpr std::int64_t least_patience_ms = 3'000;
constexpr std::int64_t most_patience_ms = 60'000;
constexpr std::int64_t settled_after_ms = 2 * most_patience_ms;

double use_per_weight(const Container& container) {
    const auto weight = std::max(lowest_weight, container.profile->cpu_weight.value_or(default_weight));
    return is_active(container) ? *container.usage.cpu_percent / static_cast<double>(weight) : 0;
}

}  // namespace

double lift_needed(std::span<const Sibling> siblings, const Lift& lift) {
    // Those who want more CPU than they get all have the same use for each unit of weight. One that is far below
    // it does not use its weight, which then does nothing for the group.
    double highest = 0;
    for (const Sibling& sibling : siblings) highest = std::max(highest, use_per_weight(*sibling.container));
    double busy = 0;
    double total_cores = 0;
    double largest_cores = 0;
    for (const Sibling& sibling : siblings) {
        if (use_per_weight(*sibling.container) < highest / 2) continue;
        ++busy;
        total_cores += sibling.cores_entitled;
        largest_cores = std::max(largest_cores, sibling.cores_entitled);
    }
    const double needed = std::min(default_weight * busy / total_cores, highest_weight / largest_cores);
    return highest > 0 ? needed : std::max(needed, lift.per_core);
}

bool is_restless(const Lift& lift, std::int64_t now_ms) { return lift.changed_ms > now_ms - settled_after_ms; }

void follow_need(Lift& lift, double needed_per_core, std::int64_t now_ms) {
    const bool restless = is_restless(lift, now_ms);
    if (needed_per_core > lift.per_core) {
        lift.per_core = std::max(needed_per_core, restless ? lift.per_core * least_step : 0);
        lift.changed_ms = now_ms;
        if (!restless) lift.patience_ms = least_patience_ms;
    } else if (needed_per_core * dead_band < lift.per_core) {
        lift.peak_per_core = std::max(lift.peak_per_core, needed_per_core);
        if (now_ms - lift.needed_ms < (restless ? lift.patience_ms : least_patience_ms)) return;
        lift.per_core = lift.peak_per_core;
        lift.changed_ms = now_ms;
        lift.patience_ms = std::min(most_patience_ms, 2 * (restless ? lift.patience_ms : least_patience_ms));
    }
    lift.peak_per_core = 0;
    lift.needed_ms = now_ms;
}

}  // namespace cgwarden::policy
