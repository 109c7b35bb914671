// What is the same about a block device for all who use it.
#pragma once

#include "cgroup/parse.hpp"

#include <map>

namespace cgwarden {

class BlockDevices {
public:
    struct Device {
        std::string disk;
        cgroup::Count speed_bytes_per_s;

        std::optional<cgroup::DeviceWork> work;
        std::int64_t name_due_ms = 0;
        std::int64_t work_due_ms = 0;
    };

    /// Takes "major:minor". Reads only what has gone stale.
    [[nodiscard]] const Device& look_at(const std::string& numbers, std::int64_t now_ms);

private:
    std::map<std::string, Device> by_numbers_;
};

}  // namespace cgwarden
