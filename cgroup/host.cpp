#include "cgroup/host.hpp"

#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <algorithm>
#include <ctime>

namespace cgwarden::cgroup {
namespace {

constexpr const char* arcstats_name = "/spl/kstat/zfs/arcstats";

/// Only the real /proc regenerates a file under a held descriptor.
Fd hold(const std::string& path) {
    Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    struct statfs filesystem {};
    return file && ::fstatfs(file.get(), &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC ? std::move(file)
                                                                                                    : Fd{};
}

std::int64_t clock_us(clockid_t clock) {
    timespec now{};
    ::clock_gettime(clock, &now);
    return now.tv_sec * 1'000'000 + now.tv_nsec / 1000;
}

}  // namespace

Host::Host(std::string proc_root)
    : proc_root_(std::move(proc_root)),
      meminfo_(hold(proc_root_ + "/meminfo")),
      stat_(hold(proc_root_ + "/stat")),
      has_zfs_(read_path(proc_root_ + arcstats_name).has_value()) {}

const HostMemory& Host::read_memory() {
    HostMemory memory = parse_meminfo(meminfo_ ? reread(meminfo_) : read_path(proc_root_ + "/meminfo"));
    if (has_zfs_ && memory.available_bytes)
        *memory.available_bytes += parse_shrinkable_arc_bytes(read_path(proc_root_ + arcstats_name));
    if (memory.available_bytes && memory.total_bytes)
        memory.available_bytes = std::min(memory.available_bytes, memory.total_bytes);
    return memory_ = memory;
}

std::optional<Returnable> Host::read_returnable() const {
    const auto text = read_path(proc_root_ + "/zoneinfo");
    if (!text) return {};
    const Zones zones = parse_zoneinfo(text);
    const auto page_bytes = ::sysconf(_SC_PAGESIZE);
    // MemAvailable leaves out half of each cache, up to the low watermark.
    const auto left_out = [&](std::int64_t bytes) {
        return std::min(bytes / 2, zones.low_watermark_pages * page_bytes);
    };
    const auto per_cpu_bytes = zones.per_cpu_pages * page_bytes;
    return Returnable{per_cpu_bytes + left_out(memory_.cache_bytes) + left_out(memory_.droppable_slab_bytes),
                      per_cpu_bytes};
}

std::optional<CpuTimes> Host::read_cpu_times() const {
    return parse_cpu_times(stat_ ? reread(stat_) : read_path(proc_root_ + "/stat"));
}

Count Host::read_oom_kills() const { return parse_keyed(read_path(proc_root_ + "/vmstat"), "oom_kill"); }

double Host::online_cores() { return static_cast<double>(std::max(1L, ::sysconf(_SC_NPROCESSORS_ONLN))); }

Count Host::started_unix_ms(const std::vector<pid_t>& pids) const {
    // The oldest has the lowest pid unless pids have wrapped, so a spread of them is enough.
    constexpr std::size_t most_probes = 32;
    Count oldest_ticks;
    for (std::size_t index = 0; index < pids.size(); index += 1 + pids.size() / most_probes) {
        const auto ticks = parse_start_ticks(read_path(fmt::format("{}/{}/stat", proc_root_, pids[index])));
        if (ticks && (!oldest_ticks || ticks < oldest_ticks)) oldest_ticks = ticks;
    }
    if (!oldest_ticks) return {};
    // Rounded, so that two processes of the same tick get the same time.
    const auto boot_unix_ms = (clock_us(CLOCK_REALTIME) - clock_us(CLOCK_BOOTTIME) + 5'000) / 10'000 * 10;
    return boot_unix_ms + *oldest_ticks * 1000 / ::sysconf(_SC_CLK_TCK);
}

}  // namespace cgwarden::cgroup
