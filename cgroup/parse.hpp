// The text formats of cgroup and proc files. Unknown lines are passed over, and a cut-off line is unknown.
#pragma once

#include "cgroup/file.hpp"

#include <array>
#include <vector>

namespace cgwarden::cgroup {

enum class Version { v1 = 1, v2 = 2 };

/// An unknown part is left out, and a sum that overflows is unknown.
inline void add_to(Count& sum, Count more) {
    if (sum && more && __builtin_add_overflow(*sum, *more, &*sum)) sum.reset();
}

struct MemoryStat {
    Count unreclaimable_bytes;
    Count shared_bytes;
    Count anon_bytes;
    Count file_bytes;
    Count mapped_file_bytes;
    Count active_file_bytes;
    Count inactive_file_bytes;
    Count swap_bytes;  ///< v1 only; v2 has a file for it.
    Count page_faults;
    Count major_page_faults;
    Count refaulted_pages;  ///< Read again after they were reclaimed.
    /// How much of the usage these figures explain. v1 leaves its kernel memory out.
    Count explained_bytes;

    /// The figures that add up over separate cgroups, and do not count events.
    [[nodiscard]] static constexpr auto sizes() {
        return std::array{&MemoryStat::unreclaimable_bytes, &MemoryStat::shared_bytes,
                          &MemoryStat::anon_bytes,          &MemoryStat::file_bytes,
                          &MemoryStat::mapped_file_bytes,   &MemoryStat::active_file_bytes,
                          &MemoryStat::inactive_file_bytes, &MemoryStat::explained_bytes};
    }

    /// The page cache that can be dropped.
    [[nodiscard]] Count cache_bytes() const {
        return inactive_file_bytes ? *inactive_file_bytes + active_file_bytes.value_or(0) : Count{};
    }

    void add_sizes(const MemoryStat& other) {
        for (const auto size : sizes()) add_to(this->*size, other.*size);
    }
};

struct CpuStat {
    Count usage_us;  ///< These three are v2 only.
    Count user_us;
    Count system_us;
    Count periods;
    Count throttled_periods;
    Count throttled_us;
};

struct Quota {
    Count quota_us;
    std::int64_t period_us = 100'000;
    bool operator==(const Quota&) const = default;

    [[nodiscard]] std::optional<double> cores() const {
        return quota_us ? std::optional(static_cast<double>(*quota_us) / static_cast<double>(period_us)) : std::nullopt;
    }
};

struct HostMemory {
    Count total_bytes;  ///< Without the huge page pool, which no container can have.
    Count available_bytes;
    /// The host-wide twin of the containers' unreclaimable memory; only its changes are used.
    std::int64_t committed_bytes = 0;
    std::int64_t cache_bytes = 0;
    std::int64_t droppable_slab_bytes = 0;
    /// Huge pages beyond the pool, which go back to the kernel when they are freed.
    std::int64_t surplus_huge_bytes = 0;
    bool has_swap = false;
    Count swap_free_bytes;
};

/// Summed over the host's memory zones.
struct Zones {
    std::int64_t low_watermark_pages = 0;
    std::int64_t per_cpu_pages = 0;  ///< Free, but not yet counted as such.
};

/// Of all cores together, in clock ticks.
struct CpuTimes {
    std::int64_t user = 0;
    std::int64_t system = 0;
    std::int64_t idle = 0;  ///< Waiting for a disk included.
    std::int64_t stolen = 0;

    [[nodiscard]] std::int64_t all() const { return user + system + idle + stolen; }
};

struct Pressure {
    Count some_us;
    Count full_us;
};

struct DeviceIo {
    std::string device;  ///< "major:minor", or "(unknown)"
    std::int64_t read_bytes = 0;
    std::int64_t written_bytes = 0;
    std::int64_t reads = 0;
    std::int64_t writes = 0;
};

struct Traffic {
    std::int64_t bytes = 0;
    std::int64_t packets = 0;
    std::int64_t errors = 0;
    std::int64_t dropped = 0;
};

/// What a block device has finished for everybody, and how long it has been busy.
struct DeviceWork {
    std::int64_t bytes = 0;
    std::int64_t busy_ms = 0;
};

struct Interface {
    std::string name;
    Traffic received;
    Traffic transmitted;
};

/// A file that holds one number.
[[nodiscard]] Count parse_number(Text text);
/// Likewise, with v1's spellings of "unlimited" as empty.
[[nodiscard]] Count parse_limit(Text text);
/// The number after `key` in a file of "key value" lines.
[[nodiscard]] Count parse_keyed(Text text, std::string_view key);

[[nodiscard]] MemoryStat parse_memory_stat(Text text, Version version);
[[nodiscard]] CpuStat parse_cpu_stat(Text text);
[[nodiscard]] Quota parse_cpu_max(Text text);
[[nodiscard]] std::vector<pid_t> parse_pids(Text text);
[[nodiscard]] HostMemory parse_meminfo(Text text);
[[nodiscard]] Zones parse_zoneinfo(Text text);
/// What ZFS would give back from its cache, which the kernel does not count as available.
[[nodiscard]] std::int64_t parse_shrinkable_arc_bytes(Text text);
[[nodiscard]] Count parse_start_ticks(Text process_stat);
[[nodiscard]] std::optional<CpuTimes> parse_cpu_times(Text proc_stat);
/// One device's figure from v2's io.max, where `key` is such as " rbps=", or from v1's file, where it is a space.
[[nodiscard]] Count parse_device_limit(Text text, std::string_view device, std::string_view key);
[[nodiscard]] Pressure parse_pressure(Text text);
/// Adds v2's io.stat, or one of v1's two blkio files, to `devices`.
void parse_io_stat(Text text, std::vector<DeviceIo>& devices);
void parse_blkio(Text text, std::int64_t DeviceIo::*read, std::int64_t DeviceIo::*written,
                 std::vector<DeviceIo>& devices);
/// From a block device's `stat` file in sysfs.
[[nodiscard]] std::optional<DeviceWork> parse_block_stat(Text text);
[[nodiscard]] std::vector<Interface> parse_net_dev(Text text);

}  // namespace cgwarden::cgroup
