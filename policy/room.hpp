// How much more a launch could use, going by measured memory on each gauge that it would count on.
#pragma once

#include "policy/history.hpp"
#include "policy/settings.hpp"

#include <array>

namespace cgwarden::policy {

class MeasuredRoom {
public:
    MeasuredRoom(const Snapshot& snapshot, const Bookings& bookings, const Settings& settings, const History& history);

    /// What the demand could use without being preempted or, if it is guaranteed, without running out of victims.
    [[nodiscard]] std::int64_t safe_bytes(const Demand& demand) const;
    /// What an opportunistic demand could use under the admission thresholds.
    [[nodiscard]] std::int64_t slack_bytes(const Demand& demand) const;

    /// The smallest pool that the launch is expected in, or null.
    [[nodiscard]] const Pool* smallest_pool(const Demand& demand) const;
    /// A pool that has less room for the launch than the node and the host have, or null.
    [[nodiscard]] const Pool* tightest_pool(const Demand& demand) const;

    void book(const Demand& demand);

private:
    struct Room {
        /// Under the preemption threshold: now, and with all possible victims gone.
        std::int64_t opportunistic_bytes = 0;
        std::int64_t guaranteed_bytes = 0;
        std::int64_t slack_bytes = 0;

        [[nodiscard]] std::int64_t safe_bytes(const Demand& demand) const {
            return demand.service_class == Class::guaranteed ? guaranteed_bytes : opportunistic_bytes;
        }
    };

    [[nodiscard]] PoolIndex pool_for(const Demand& demand) const;
    /// The demand's gauge for which `measure` is least.
    [[nodiscard]] std::size_t least(const Demand& demand, const auto& measure) const;

    const Snapshot& snapshot_;
    std::vector<Room> rooms_;  ///< By gauge.
    /// By class: the innermost pool that holds all such containers.
    std::array<PoolIndex, 2> usual_pools_{no_pool, no_pool};
};

}  // namespace cgwarden::policy
