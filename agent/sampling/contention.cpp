#include "agent/sampling/contention.hpp"

#include "policy/disk_effort.hpp"

#include <algorithm>
#include <cmath>

namespace cgwarden {
namespace {

/// One that is held up entirely has no traffic, and still waits for the disks that it was using.
constexpr std::int64_t device_counts_for_ms = 60'000;
constexpr std::size_t most_devices = 32;
constexpr std::size_t most_threads_probed = 64;

/// Rounded here, so that a replay of the records sees the very same figure.
double to_percent(double part) { return std::rint(std::clamp(part, 0.0, 1.0) * 1e4) / 100; }

}  // namespace

void ContentionMeter::mark(Span span, const cgroup::Reader& reader, const Context& context) {
    start_of(span) = {context.clock.now_ns(), cgroup::read_stalls(reader.address()),
                      cgroup::read_device_io(*reader.directories(), context.mounts.version)};
}

void ContentionMeter::measure(Span span, const cgroup::Reader& reader, const Context& context, BlockDevices& disks,
                              policy::Contention& contention) {
    const Counters before = std::move(start_of(span));
    mark(span, reader, context);
    const Counters& after = start_of(span);
    if (before.read_ns == 0 || after.read_ns <= before.read_ns) return;
    const auto percent = [&](policy::Count cgroup::Stalls::*total_us) -> policy::Real {
        if (!(before.stalls.*total_us) || !(after.stalls.*total_us)) return {};
        return to_percent(static_cast<double>(*(after.stalls.*total_us) - *(before.stalls.*total_us)) * 1000 /
                          static_cast<double>(after.read_ns - before.read_ns));
    };
    contention.cpu_stall_percent = percent(&cgroup::Stalls::cpu_us);
    contention.memory_stall_percent = percent(&cgroup::Stalls::memory_us);
    contention.io_stall_percent = percent(&cgroup::Stalls::io_us);
    measure_disks(before, after, disks, contention);
}

void ContentionMeter::measure_disks(const Counters& before, const Counters& after, BlockDevices& disks,
                                    policy::Contention& contention) {
    contention.disks.clear();
    contention.disk_read_bytes_per_s = contention.disk_write_bytes_per_s = {};
    if (!before.devices || !after.devices) return;
    const auto now_ms = after.read_ns / 1'000'000;
    const double seconds = static_cast<double>(after.read_ns - before.read_ns) / 1e9;
    std::erase_if(device_used_ms_, [&](const auto& entry) { return now_ms - entry.second > device_counts_for_ms; });
    for (const cgroup::DeviceIo& now : *after.devices) {
        const auto found = std::ranges::find(*before.devices, now.device, &cgroup::DeviceIo::device);
        const cgroup::DeviceIo then = found == before.devices->end() ? cgroup::DeviceIo{} : *found;
        const auto per_s = [&](std::int64_t cgroup::DeviceIo::*total) {
            return static_cast<std::int64_t>(
                std::ceil(std::max(0.0, static_cast<double>(now.*total - then.*total)) / seconds));
        };
        const auto operations_per_s = per_s(&cgroup::DeviceIo::reads) + per_s(&cgroup::DeviceIo::writes);
        if (operations_per_s > 0 && now.device.find(':') != std::string::npos) device_used_ms_[now.device] = now_ms;
        if (!device_used_ms_.contains(now.device) || contention.disks.size() >= most_devices) continue;
        const BlockDevices::Device& device = disks.look_at(now.device, now_ms);
        contention.disks.push_back({now.device, device.disk, per_s(&cgroup::DeviceIo::read_bytes),
                                    per_s(&cgroup::DeviceIo::written_bytes), operations_per_s,
                                    device.speed_bytes_per_s});
    }
    const auto total = [&](std::int64_t policy::DiskUse::*rate) {
        std::int64_t sum = 0;
        for (const policy::DiskUse& use : contention.disks) {
            if (policy::speaks_for_disk(use, contention)) sum += use.*rate;
        }
        return sum;
    };
    contention.disk_read_bytes_per_s = total(&policy::DiskUse::read_bytes_per_s);
    contention.disk_write_bytes_per_s = total(&policy::DiskUse::write_bytes_per_s);
}

void ContentionMeter::measure_threads(const cgroup::Reader& reader, const Context& context,
                                      policy::Container& container) {
    const bool needs_cpus = context.clock.now_ms() >= cpus_due_ms_;
    const bool needs_waits = !at_sample_.stalls.cpu_us && container.profile->service_class == policy::Class::guaranteed;
    if (!context.mounts.real || (!needs_cpus && !needs_waits)) return;
    const cgroup::Threads threads = cgroup::probe_threads(reader.address(), most_threads_probed);
    if (needs_cpus) {
        container.contention.cpus = cgroup::read_cpus(threads);
        cpus_due_ms_ = context.clock.now_ms() + staleness_limit_ms / 2;
    }
    if (!needs_waits) return;

    const auto before_ns =
        std::exchange(core_waits_ns_, cgroup::read_core_waits_ns(threads, context.config.node.proc_root));
    const auto now_ns = context.clock.now_ns();
    const auto elapsed_ns = now_ns - std::exchange(core_waits_read_ns_, now_ns);
    if (before_ns.empty() || elapsed_ns <= 0) return;
    std::int64_t waited_ns = 0;
    for (const auto& [thread, wait_ns] : core_waits_ns_) {
        if (const auto known = before_ns.find(thread); known != before_ns.end()) waited_ns += wait_ns - known->second;
    }
    // As the pressure files have it: a part of the time on each core that it wants.
    const double waiting_cores = static_cast<double>(waited_ns * threads.stride) / static_cast<double>(elapsed_ns);
    container.contention.cpu_stall_percent =
        to_percent(waiting_cores / std::max(1.0, waiting_cores + container.usage.cpu_percent.value_or(0) / 100));
}

}  // namespace cgwarden
