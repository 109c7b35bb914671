#include "agent/sampling/neighbours.hpp"

#include <algorithm>
#include <cmath>

namespace cgwarden {
namespace {

using Span = ContentionMeter::Span;

/// The kernel gives the host's times in hundredths of a second, so fewer than this are mostly rounding.
constexpr std::int64_t least_ticks_per_core = 15;

bool is_opportunistic(const policy::Container& one) {
    return one.profile->service_class == policy::Class::opportunistic;
}

bool has_traffic(const policy::Contention& contention) {
    return contention.disk_read_bytes_per_s > 0 || contention.disk_write_bytes_per_s > 0;
}

}  // namespace

bool Neighbours::is_stirring(const policy::Container& container) const {
    // Stalls, writeback and paging go on with no CPU being used.
    const policy::Contention& last = container.contention;
    return policy::is_active(container) || has_traffic(last) || last.cpu_stall_percent >= 1 ||
           last.io_stall_percent >= 1 || last.memory_stall_percent >= 1 ||
           std::ranges::count(paging_, container.instance) > 0;
}

void Neighbours::read_host_cpu() {
    policy::Node& node = snapshot_.node;
    const auto times = context_.host.read_cpu_times();
    if (times && cpu_times_) {
        const auto ticks = static_cast<double>(times->all() - cpu_times_->all());
        if (ticks < least_ticks_per_core * node.host_cores) return;
        const auto to_cores = [&](std::int64_t part) {
            return std::rint(std::clamp(static_cast<double>(part) / ticks, 0.0, 1.0) * node.host_cores * 100) / 100;
        };
        node.host_cores_used = to_cores(times->all() - times->idle - (cpu_times_->all() - cpu_times_->idle));
        node.host_cores_stolen = to_cores(times->stolen - cpu_times_->stolen);
    }
    cpu_times_ = times;
}

void Neighbours::begin_sample() {
    read_host_cpu();
    const policy::Node& node = snapshot_.node;
    const bool host_is_busy = node.host_cores_used > node.host_cores * context_.config.policy.admission.cpu;
    has_batch_ = batch_uses_disks_ = cores_may_be_short_ = false;
    for (const policy::Container& job : snapshot_.containers) {
        if (!is_opportunistic(job)) continue;
        has_batch_ = true;
        batch_uses_disks_ = batch_uses_disks_ || has_traffic(job.contention);
        cores_may_be_short_ =
            cores_may_be_short_ || host_is_busy || (policy::is_active(job) && !job.contention.cpus.empty());
    }
}

bool Neighbours::is_watched(const policy::Container& container) const {
    return is_opportunistic(container) || std::ranges::count(watched_, container.instance) > 0;
}

void Neighbours::sample(Tracked& tracked, policy::Container& container, bool is_refresh) {
    const bool stirs = is_stirring(container);
    if (!stirs && !is_refresh) return;
    const bool has_refaulted =
        std::exchange(tracked.refaults_at_contention_bytes, container.usage.memory_refault_bytes) !=
        container.usage.memory_refault_bytes;
    const bool is_needed =
        has_batch_ && stirs && (batch_uses_disks_ || cores_may_be_short_ || has_refaulted || is_watched(container));
    if (!is_needed && !is_refresh && tracked.contention) return;
    const auto cpu_time_ns = tracked.meter.cpu_time_ns();
    if (std::exchange(tracked.cpu_time_at_contention_ns, cpu_time_ns) == cpu_time_ns && !stirs) return;

    if (!tracked.contention) tracked.contention = std::make_unique<ContentionMeter>();
    const cgroup::Reader& reader = tracked.cgroup->reader;
    tracked.contention->measure(Span::sample, reader, context_, disks_, container.contention);
    if (is_needed && (cores_may_be_short_ || is_opportunistic(container)))
        tracked.contention->measure_threads(reader, context_, container);
}

void Neighbours::begin_glance(Tracked& tracked, const policy::Container& container) {
    // A job that has only just come has no rate of CPU use yet.
    tracked.is_glanced_at = is_watched(container) && (is_stirring(container) || !container.usage.cpu_percent);
    if (!tracked.is_glanced_at) return;
    if (!tracked.contention) {
        tracked.contention = std::make_unique<ContentionMeter>();
        tracked.contention->mark(Span::sample, tracked.cgroup->reader, context_);
    }
    tracked.contention->mark(Span::glance, tracked.cgroup->reader, context_);
}

void Neighbours::end_glance(Tracked& tracked, policy::Container& container) {
    if (std::exchange(tracked.is_glanced_at, false))
        tracked.contention->measure(Span::glance, tracked.cgroup->reader, context_, disks_, container.contention);
}

}  // namespace cgwarden
