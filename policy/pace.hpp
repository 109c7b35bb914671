// When the memory watch should look, and how long it may sleep.
#pragma once

#include "policy/plan.hpp"

namespace cgwarden::policy {

/// `committed_bytes` is any figure that rises with the host's unreclaimable memory; only its changes matter.
class Pace {
public:
    void aim(std::vector<Level> levels, const Snapshot& snapshot, std::int64_t committed_bytes);

    /// Takes in fresh counters, and returns whether they call for a look.
    [[nodiscard]] bool calls_for_look(const Snapshot& snapshot, std::int64_t committed_bytes);
    /// Empty if nothing is watched.
    [[nodiscard]] Count sleep_us(std::int64_t now_ms, double host_cores);

    [[nodiscard]] const std::vector<Level>& levels() const { return levels_; }

private:
    void measure_room(const Snapshot& snapshot);

    std::vector<Level> levels_;
    // The least over all levels.
    std::int64_t to_level_bytes_ = 0;
    std::int64_t to_capacity_bytes_ = 0;
    std::int64_t to_level_when_aimed_bytes_ = 0;

    std::int64_t committed_bytes_ = 0;
    std::int64_t growth_bytes_ = 0;  ///< The sum of its rises since the aim: the most that anybody can have grown.
    std::int64_t low_water_bytes_ = 0;
    std::int64_t rising_until_ms_ = 0;
};

}  // namespace cgwarden::policy
