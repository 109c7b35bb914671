#include "agent/sampling/block_devices.hpp"

#include "cgroup/disks.hpp"

#include <utility>

namespace cgwarden {
namespace {

constexpr std::int64_t name_lasts_ms = 60'000;
constexpr std::int64_t speed_lasts_ms = 100;
/// The kernel counts busy time in ticks of up to 10 ms.
constexpr std::int64_t least_busy_ms = 50;

}  // namespace

const BlockDevices::Device& BlockDevices::look_at(const std::string& numbers, std::int64_t now_ms) {
    Device& device = by_numbers_[numbers];
    if (now_ms >= device.name_due_ms) {
        device.disk = cgroup::disk_under(numbers);
        device.name_due_ms = now_ms + name_lasts_ms;
    }
    if (now_ms < device.work_due_ms) return device;
    device.work_due_ms = now_ms + speed_lasts_ms;
    const auto work = cgroup::parse_block_stat(cgroup::read_path("/sys/dev/block/" + numbers + "/stat"));
    const auto before = std::exchange(device.work, work);
    device.speed_bytes_per_s.reset();
    if (before && work && work->bytes > before->bytes && work->busy_ms - before->busy_ms >= least_busy_ms)
        device.speed_bytes_per_s = (work->bytes - before->bytes) / (work->busy_ms - before->busy_ms) * 1000;
    return device;
}

}  // namespace cgwarden
