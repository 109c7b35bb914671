#include "policy/pace.hpp"

#include <algorithm>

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

std::int64_t Pace::sleep_us(std::int64_t now_ms, std::int64_t committed_bytes, Room room, double host_cores) {
    low_water_bytes_ = std::min(low_water_bytes_, committed_bytes);
    if (committed_bytes - low_water_bytes_ >= std::max(room.to_level_bytes / 8, least_rise_bytes)) {
        low_water_bytes_ = committed_bytes;
        rising_until_ms_ = now_ms + rising_lasts_ms;
    }
    const auto time_to_fill_us = [&](std::int64_t bytes) {
        return static_cast<std::int64_t>(static_cast<double>(bytes) /
                                         (bytes_per_us_per_core * std::min(host_cores, most_cores_faulting)));
    };
    if (now_ms < rising_until_ms_) return std::max(shortest_sleep_rising_us, time_to_fill_us(room.to_level_bytes));
    // At rest, a sudden start on every core may cross the level unseen, but not reach the capacity.
    const auto safe_bytes = std::max(room.to_level_bytes, room.to_capacity_bytes / 8 * 7);
    return std::max(shortest_sleep_resting_us, time_to_fill_us(safe_bytes));
}

}  // namespace cgwarden::policy
