// How long the memory watch may sleep.
#pragma once

#include <cstdint>

namespace cgwarden::policy {

class Pace {
public:
    struct Room {
        std::int64_t to_level_bytes;     ///< Until a decision is due.
        std::int64_t to_capacity_bytes;  ///< Until memory is gone.
    };

    /// `committed_bytes` is any figure that rises with use; only its changes matter.
    [[nodiscard]] std::int64_t sleep_us(std::int64_t now_ms, std::int64_t committed_bytes, Room room,
                                        double host_cores);

private:
    std::int64_t low_water_bytes_ = 0;
    std::int64_t rising_until_ms_ = 0;
};

}  // namespace cgwarden::policy
