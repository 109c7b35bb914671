// How much work a container's traffic is for a disk. Efforts are in operations.
#pragma once

#include "policy/snapshot.hpp"

namespace cgwarden::policy {

[[nodiscard]] double effort_of(std::int64_t operations, std::int64_t bytes);
[[nodiscard]] double effort_on(const DiskUse& use);

/// Traffic is counted again on each device that it passes, so only the busiest of them speaks for their disk.
[[nodiscard]] bool speaks_for_disk(const DiskUse& use, const Contention& contention);

}  // namespace cgwarden::policy
