#include "policy/disk_effort.hpp"

#include <algorithm>

namespace cgwarden::policy {
namespace {

/// Moving this much takes about as long as one more operation.
constexpr double bytes_per_operation = 128 * 1024;

}  // namespace

double effort_of(std::int64_t operations, std::int64_t bytes) {
    return static_cast<double>(operations) + static_cast<double>(bytes) / bytes_per_operation;
}

double effort_on(const DiskUse& use) {
    return effort_of(use.operations_per_s, use.read_bytes_per_s + use.write_bytes_per_s);
}

bool speaks_for_disk(const DiskUse& use, const Contention& contention) {
    return &use == &*std::ranges::max_element(contention.disks, {}, [&](const DiskUse& other) {
        return other.disk == use.disk ? effort_on(other) : -1;
    });
}

}  // namespace cgwarden::policy
