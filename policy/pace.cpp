#include "policy/pace.hpp"

#include "policy/levels.hpp"
#include "policy/load.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace cgwarden::policy {
namespace {

/// About the fastest that one core faults memory in.
constexpr double bytes_per_us_per_core = 4'000;
/// Beyond this, memory bandwidth and the zone locks are the limit.
constexpr double most_cores_faulting = 16;
constexpr std::int64_t shortest_sleep_rising_us = 400;
constexpr std::int64_t shortest_sleep_resting_us = 4'000;
constexpr std::int64_t rising_lasts_ms = 200;
constexpr std::int64_t least_rise_bytes = std::int64_t{256} * 1024;

}  // namespace

void Pace::aim(std::vector<Level> levels, const Snapshot& snapshot, std::int64_t committed_bytes) {
    levels_ = std::move(levels);
    committed_bytes_ = committed_bytes;
    growth_bytes_ = 0;
    measure_room(snapshot);
    to_level_when_aimed_bytes_ = to_level_bytes_;
}

void Pace::measure_room(const Snapshot& snapshot) {
    to_level_bytes_ = to_capacity_bytes_ = std::numeric_limits<std::int64_t>::max();
    for (const Level& level : levels_) {
        const auto bytes = room_left_bytes(level, snapshot, growth_bytes_);
        to_level_bytes_ = std::min(to_level_bytes_, bytes);
        to_capacity_bytes_ = std::min(to_capacity_bytes_, bytes + level.beyond_bytes);
    }
}

bool Pace::calls_for_look(const Snapshot& snapshot, std::int64_t committed_bytes) {
    growth_bytes_ += std::max<std::int64_t>(0, committed_bytes - std::exchange(committed_bytes_, committed_bytes));
    measure_room(snapshot);
    // Looking each time that half of the room is gone finds the growers while there is still time to search.
    return to_level_bytes_ < 0 ||
           (to_level_bytes_ <= to_level_when_aimed_bytes_ / 2 && to_level_when_aimed_bytes_ > 2 * drift_bytes);
}

Count Pace::sleep_us(std::int64_t now_ms, double host_cores) {
    if (levels_.empty()) return {};
    low_water_bytes_ = std::min(low_water_bytes_, committed_bytes_);
    if (committed_bytes_ - low_water_bytes_ >= std::max(to_level_bytes_ / 8, least_rise_bytes)) {
        low_water_bytes_ = committed_bytes_;
        rising_until_ms_ = now_ms + rising_lasts_ms;
    }
    const auto time_to_fill_us = [&](std::int64_t bytes) {
        return static_cast<std::int64_t>(static_cast<double>(bytes) /
                                         (bytes_per_us_per_core * std::min(host_cores, most_cores_faulting)));
    };
    if (now_ms < rising_until_ms_) return std::max(shortest_sleep_rising_us, time_to_fill_us(to_level_bytes_));
    // At rest, a sudden start on every core may cross the level unseen, but not reach the capacity.
    const auto safe_bytes = std::max(to_level_bytes_, to_capacity_bytes_ / 8 * 7);
    return std::max(shortest_sleep_resting_us, time_to_fill_us(safe_bytes));
}

}  // namespace cgwarden::policy
