// Turns one cgroup's counters into a container's usage, reading no more than can have changed.
#pragma once

#include "cgroup/reader.hpp"
#include "policy/snapshot.hpp"

namespace cgwarden {

/// Nothing that is reported is older than this.
inline constexpr std::int64_t staleness_limit_ms = 10'000;
/// Small changes show in memory.stat only after the kernel's next periodic flush.
inline constexpr std::int64_t statistics_flush_ms = 2'100;
/// The kernel charges memory, and flushes its statistics, in batches of half this much for each CPU.
inline constexpr std::int64_t least_memory_move_bytes = policy::mebibyte / 2;

class Meter {
public:
    struct Request {
        bool everything = false;       ///< Also what seems not to have moved.
        bool ends_interval = false;    ///< A sample, as opposed to a look in between.
        bool distrusts_usage = false;  ///< A steady usage is no proof that its parts are steady.
        bool with_swap = false;
        std::int64_t interval_ms = 1000;
    };

    /// Returns whether the group may have emptied, which v1 does not announce.
    bool measure(cgroup::Reader& reader, const cgroup::Limits& limits, Request request, policy::Usage& usage);

    /// Whether it has used CPU since the last look, which for an empty group means that it may have filled.
    [[nodiscard]] bool stirred(cgroup::Reader& reader);

    [[nodiscard]] policy::Count cpu_time_ns() const { return cpu_time_ns_; }
    [[nodiscard]] const cgroup::MemoryStat& memory() const { return memory_; }
    [[nodiscard]] const cgroup::CpuStat& throttling() const { return throttling_; }

private:
    void update_rate(std::int64_t now_ns, Request request, policy::Usage& usage);
    [[nodiscard]] bool stat_may_be_news(policy::Count usage_bytes, const cgroup::Limits& limits) const;
    void update_memory(cgroup::Reader& reader, const cgroup::Limits& limits, Request request, policy::Usage& usage);

    policy::Count cpu_time_ns_;
    bool was_moving_ = false;
    policy::Count base_cpu_ns_;
    std::int64_t base_time_ns_ = 0;
    policy::Count shared_at_sample_bytes_;
    policy::Count shared_at_sample_before_bytes_;
    policy::Count usage_at_stat_bytes_;
    cgroup::MemoryStat memory_;
    cgroup::CpuStat throttling_;
};

}  // namespace cgwarden
