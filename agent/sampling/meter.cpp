#include "agent/sampling/meter.hpp"

#include <cmath>

namespace cgwarden {

bool Meter::measure(cgroup::Reader& reader, const cgroup::Limits& limits, Request request, bool with_swap,
                    const Clock& clock, policy::Usage& usage) {
    const auto before_ns = std::exchange(cpu_time_ns_, reader.read_cpu_time_ns());
    const auto now_ns = clock.now_ns();
    // No CPU time at all means that its processes are not in this hierarchy, so it says nothing.
    const bool moving = cpu_time_ns_ <= 0 || cpu_time_ns_ != before_ns;
    update_rate(now_ns, request, usage);

    // The kernel's statistics trail its CPU time, so they are read once more after the last move.
    const bool came_to_rest = !moving && was_moving_ && request.interval_ms;
    was_moving_ = moving || (was_moving_ && !request.interval_ms);
    const Depth depth = came_to_rest ? Depth::full : request.depth;
    if (!moving && depth < Depth::survey) return false;

    usage.memory_usage_bytes = reader.read_memory_usage_bytes();
    usage.memory_read_ms = now_ns / 1'000'000;
    if (depth == Depth::full || (moving && depth != Depth::quick) ||
        stat_may_be_news(usage.memory_usage_bytes, limits)) {
        usage_at_stat_bytes_ = usage.memory_usage_bytes;
        const auto cache_before_bytes = memory_.cache_bytes();
        memory_ = reader.read_memory_stat(usage.memory_usage_bytes, limits);
        if (usage.memory_low_breaches ? memory_.cache_bytes() < cache_before_bytes : memory_.cache_bytes() > 0)
            usage.memory_low_breaches = reader.read_low_breaches();
        usage.memory_swap_bytes = memory_.swap_bytes;
        if (!memory_.swap_bytes) usage.memory_swap_bytes = with_swap ? reader.read_swap_bytes() : 0;
    }
    update_memory(request.interval_ms.has_value(), usage);
    if (moving || depth == Depth::full) reader.update_throttling(limits, throttling_);
    usage.cpu_time_ms = cpu_time_ns_ ? *cpu_time_ns_ / 1'000'000 : policy::Count{};
    usage.cpu_throttled_ms = throttling_.throttled_us ? *throttling_.throttled_us / 1000 : policy::Count{};
    // Any process has some anonymous memory.
    return came_to_rest || (moving && memory_.anon_bytes <= 0);
}

void Meter::update_rate(std::int64_t now_ns, Request request, policy::Usage& usage) {
    if (base_cpu_ns_) {
        // Over a short window the kernel's tick would pass for a burst.
        const auto elapsed_ns = now_ns - base_time_ns_;
        if (!request.interval_ms || elapsed_ns < std::min<std::int64_t>(*request.interval_ms / 2, 200) * 1'000'000)
            return;
        usage.cpu_percent.reset();
        if (cpu_time_ns_ >= base_cpu_ns_) {
            // Rounded here, so that a replay of the records adds up to the very same figures.
            usage.cpu_percent =
                std::rint(static_cast<double>(*cpu_time_ns_ - *base_cpu_ns_) / static_cast<double>(elapsed_ns) * 1e4) /
                100;
        }
    }
    base_cpu_ns_ = cpu_time_ns_;
    base_time_ns_ = now_ns;
}

bool Meter::stat_may_be_news(policy::Count usage_bytes, const cgroup::Limits& limits) const {
    if (!usage_bytes || !usage_at_stat_bytes_ ||
        std::abs(*usage_bytes - *usage_at_stat_bytes_) >= policy::least_memory_move_bytes)
        return true;
    // At its limit, a container trades cache for anonymous memory with its usage standing still.
    return limits.memory_limit_bytes && *usage_bytes > *limits.memory_limit_bytes / 10 * 9;
}

void Meter::update_memory(bool ends_interval, policy::Usage& usage) {
    usage.memory_unreclaimable_bytes = memory_.unreclaimable_bytes;
    usage.memory_shared_bytes = memory_.shared_bytes;
    static const auto page_bytes = ::sysconf(_SC_PAGESIZE);
    // Past what a record can hold, it starts over.
    constexpr std::int64_t most_pages = std::int64_t{1} << 33;
    usage.memory_refault_bytes =
        memory_.refaulted_pages ? *memory_.refaulted_pages % most_pages * page_bytes : policy::Count{};
    usage.memory_working_set_bytes.reset();
    if (usage.memory_usage_bytes && memory_.inactive_file_bytes) {
        usage.memory_working_set_bytes =
            std::max<std::int64_t>(0, *usage.memory_usage_bytes - *memory_.inactive_file_bytes);
    }
    // Only a sample moves the baseline, so that reading again loses no growth.
    if (ends_interval || !shared_at_sample_bytes_)
        shared_at_sample_before_bytes_ = std::exchange(shared_at_sample_bytes_, memory_.shared_bytes);
    usage.memory_shared_growth_bytes.reset();
    const auto base_bytes = shared_at_sample_before_bytes_ ? shared_at_sample_before_bytes_ : shared_at_sample_bytes_;
    if (memory_.shared_bytes && base_bytes)
        usage.memory_shared_growth_bytes = std::max<std::int64_t>(0, *memory_.shared_bytes - *base_bytes);
}

}  // namespace cgwarden
