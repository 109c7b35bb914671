// Turns one cgroup's counters into a container's usage, reading no more than can have changed.
#pragma once

#include "agent/base/clock.hpp"
#include "cgroup/reader.hpp"
#include "policy/drift.hpp"

namespace cgwarden {

/// Small changes show in memory.stat only after the kernel's next periodic flush.
inline constexpr std::int64_t statistics_flush_ms = 2'100;

class Meter {
public:
    /// Each reads the CPU time. Memory cannot grow without any, so each skips less than the one before.
    enum class Depth {
        quick,   ///< If it has used CPU, its usage; and if that has moved, `memory.stat`.
        busy,    ///< If it has used CPU, both.
        survey,  ///< Likewise, and otherwise its usage, and `memory.stat` if that has moved.
        full,
    };
    struct Request {
        Depth depth = Depth::full;
        /// Set for a sample, which ends an interval. A look in between leaves the rates alone.
        policy::Count interval_ms = {};
    };

    /// Returns whether the group may have emptied.
    bool measure(cgroup::Reader& reader, const cgroup::Limits& limits, Request request, bool with_swap,
                 const Clock& clock, policy::Usage& usage);

    [[nodiscard]] policy::Count cpu_time_ns() const { return cpu_time_ns_; }
    [[nodiscard]] const cgroup::MemoryStat& memory() const { return memory_; }
    [[nodiscard]] const cgroup::CpuStat& throttling() const { return throttling_; }

private:
    void update_rate(std::int64_t now_ns, Request request, policy::Usage& usage);
    [[nodiscard]] bool stat_may_be_news(policy::Count usage_bytes, const cgroup::Limits& limits) const;
    void update_memory(bool ends_interval, policy::Usage& usage);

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
