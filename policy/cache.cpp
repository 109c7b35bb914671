#include "policy/cache.hpp"

#include "policy/cpu.hpp"
#include "policy/format_size.hpp"
#include "policy/pools.hpp"
#include "policy/victims.hpp"

#include <fmt/format.h>

#include <cmath>

namespace cgwarden::policy {
namespace {

constexpr std::int64_t least_cache_bytes = 8 * mebibyte;
constexpr std::int64_t cache_known_for_ms = 600'000;
constexpr std::int64_t idle_after_ms = 60'000;

/// About this much of the cache in use is lost before a miss shows.
constexpr double slice_part = 0.02;
constexpr std::int64_t least_slice_bytes = 2 * mebibyte;
/// A few refaults show only after the kernel's next flush of its statistics, which comes every 2 s.
constexpr std::int64_t test_takes_ms = 2'500;
constexpr std::size_t most_lenders_read = 8;

constexpr double sums_fade_ms = 5'000;
constexpr double usual_lag_ms = 30'000;
/// At this pace, what was lost would all have been read again in about ten minutes.
constexpr double least_missed_part = 0.005;
constexpr double least_missed_bytes = 16 * 1024;
constexpr double least_stall_percent = 0.2;

std::int64_t room_in_request_bytes(const Container& container) {
    return std::max<std::int64_t>(0, container.profile->memory_request_bytes.value_or(0) - used_bytes(container));
}

/// Since the last sample. Cache that gives way to the container's own growth is no loss.
std::int64_t lost_bytes(const Container& container, const CacheUse& use) {
    return std::max<std::int64_t>(0, std::min(use.cache_bytes - cache_of(container),
                                              use.usage_bytes - container.usage.memory_usage_bytes.value_or(0)));
}

/// Returns whether more of its cache is in use than was known.
bool learn_cache_use(const Container& container, const History& history, CacheUse& use) {
    const auto span_ms = static_cast<double>(history.sample_span_ms);
    const double fade = std::exp(-span_ms / sums_fade_ms);
    use.lost_bytes = use.lost_bytes * fade + static_cast<double>(lost_bytes(container, use));
    use.missed_bytes = use.missed_bytes * fade + static_cast<double>(std::max<std::int64_t>(
                                                     0, *container.usage.memory_refault_bytes - use.refault_bytes));
    if (history.now_ms >= use.known_until_ms) use.in_use_bytes = 0;
    if (use.lost_bytes < mebibyte) {
        use.usual_missed_bytes =
            std::lerp(use.usual_missed_bytes, use.missed_bytes, std::min(1.0, span_ms / usual_lag_ms));
        return false;
    }
    if (use.missed_bytes < std::max(least_missed_bytes, use.lost_bytes * least_missed_part)) return false;

    const Contention& contention = container.contention;
    const bool stalls = !contention.io_stall_percent ||
                        std::max(contention.io_stall_percent, contention.memory_stall_percent) >= least_stall_percent;
    // One whose data never fitted always misses some of it, and that gives it no claim beyond its request.
    const bool is_worse_off = stalls && use.missed_bytes > 2 * use.usual_missed_bytes;
    auto bytes = std::max(use.cache_bytes, cache_of(container));
    if (!is_worse_off) bytes = std::min(bytes, room_in_request_bytes(container));
    if (bytes == 0) return false;
    use.known_until_ms = history.now_ms + cache_known_for_ms;
    return std::exchange(use.in_use_bytes, std::max(use.in_use_bytes, bytes)) < bytes;
}

/// Returns whether more cache is in use than was known.
bool follow_caches(const Snapshot& snapshot, History& history) {
    bool has_learned = false;
    auto known = std::exchange(history.caches, {});
    for_each_guaranteed(snapshot, [&](const Container& container) {
        if (!container.usage.memory_refault_bytes) return;
        auto entry = known.extract(container.instance);
        if (!entry && cache_of(container) < least_cache_bytes) return;
        if (entry) has_learned = learn_cache_use(container, history, entry.mapped()) || has_learned;
        CacheUse& use =
            entry ? history.caches.insert(std::move(entry)).position->second : history.caches[container.instance];
        use.cache_bytes = cache_of(container);
        use.usage_bytes = container.usage.memory_usage_bytes.value_or(0);
        use.refault_bytes = *container.usage.memory_refault_bytes;
        if (is_active(container) || use.missed_bytes >= least_missed_bytes)
            use.active_until_ms = history.now_ms + idle_after_ms;
        const Count breaches_before = std::exchange(use.breaches, container.usage.memory_low_breaches);
        if (breaches_before && use.breaches > breaches_before && history.now_ms < use.active_until_ms)
            history.breached_ms = history.now_ms;
    });
    return has_learned;
}

/// The outermost gauge on which the container's untested cache is all that is left to take.
std::optional<std::size_t> squeezing_gauge(const Container& container, const Snapshot& snapshot, const Load& load) {
    std::optional<std::size_t> found;
    for_each_gauge(snapshot, container.pool, [&](std::size_t gauge) {
        const Gauge& memory = load.memory[gauge];
        if (memory.untested_cache_bytes > 0 && memory.excess_bytes + memory.untested_cache_bytes > 0)
            found = std::min(gauge, found.value_or(gauge));
    });
    return found;
}

/// Returns whether it has held anybody. `prolongs` is for when the tests that are over have been judged.
bool begin_test(const Container& lender, std::int64_t bytes, std::size_t gauge, bool prolongs, const Snapshot& snapshot,
                History& history, Plan& plan) {
    bool has_held = false;
    for (const Candidate& grower : line_up_for_memory(snapshot, history, gauge)) {
        const auto instance = grower.container->instance;
        if (!grower.blame.is_growing || history.hold_retry_ms.contains(instance) || history.pauses.contains(instance))
            continue;
        const auto [test, is_new] = history.tests_until_ms.try_emplace(instance);
        if (!is_new && (!prolongs || history.now_ms < test->second)) continue;
        test->second = history.now_ms + test_takes_ms;
        has_held = true;
        if (!is_new) continue;
        Action& action = plan.actions.emplace_back(action_on(*grower.container, Verb::throttle, Reason::memory));
        action.cpu_limit_cores = least_quota_cores;
        action.pool = plan.load.memory[gauge].name;
        action.why = fmt::format("{} gives up {} of cache; waiting to see whether it misses that",
                                 name_or_short_id(lender.profile->name, lender.profile->id), format_size(bytes));
    }
    return has_held;
}

/// A pool loses cache page by page, but a full host by tens of MiB at once. So there a slice is taken ahead of time.
void take_slice(const Container& lender, const Snapshot& snapshot, History& history, Plan& plan) {
    const auto use = history.caches.find(lender.instance);
    const auto slice_bytes = weigh_cache(lender, history).slice_bytes;
    const auto used = plan.load.memory[host_gauge].used_bytes;
    // Only cgroup v2 counts breaches, and only it can trim.
    if (slice_bytes == 0 || !lender.profile->is_counted || !use->second.breaches || use->second.refuses_trims ||
        std::abs(used - use->second.host_used_at_trim_bytes) < slice_bytes ||
        !begin_test(lender, slice_bytes, host_gauge, is_sample(snapshot.node.trigger), snapshot, history, plan))
        return;
    use->second.host_used_at_trim_bytes = used;
    Action& action = plan.actions.emplace_back(action_on(lender, Verb::trim, Reason::memory));
    action.memory_gain_bytes = slice_bytes;
    action.why = "opportunistic work is growing into its cache, which may not be in use";
}

void end_tests(const Snapshot& snapshot, History& history, Plan& plan) {
    keep_present(history.tests_until_ms, snapshot);
    if (history.tests_until_ms.empty()) return;
    for (const Container& container : snapshot.containers) {
        const auto test = history.tests_until_ms.find(container.instance);
        if (test == history.tests_until_ms.end() || history.now_ms < test->second) continue;
        history.tests_until_ms.erase(test);
        const auto hold = history.holds.find(container.instance);
        if (hold != history.holds.end() && hold->second.frozen) continue;
        Action& action = plan.actions.emplace_back(action_on(container, Verb::release, Reason::memory));
        if (hold != history.holds.end()) action.cpu_limit_cores = hold->second.cpu_limit_cores;
        action.why = "the cache that it takes is not missed";
    }
}

}  // namespace

CacheClaim weigh_cache(const Container& container, const History& history) {
    const auto found = cache_of(container) > 0 ? history.caches.find(container.instance) : history.caches.end();
    if (found == history.caches.end() || history.now_ms >= found->second.active_until_ms) return {};
    const CacheUse& use = found->second;
    const auto in_use_bytes = std::min(use.in_use_bytes, cache_of(container));
    const auto within_bytes = std::min(cache_of(container), room_in_request_bytes(container));
    return {in_use_bytes, std::max<std::int64_t>(0, within_bytes - in_use_bytes),
            std::max(least_slice_bytes, static_cast<std::int64_t>(static_cast<double>(use.cache_bytes) * slice_part))};
}

void plan_cache(const Snapshot& snapshot, History& history, Plan& plan) {
    std::vector<std::pair<std::int64_t, Instance>> lenders;
    std::vector<const Container*> lenders_to_host;
    for_each_guaranteed(snapshot, [&](const Container& container) {
        const CacheClaim claim = weigh_cache(container, history);
        const auto gauge = claim.untested_bytes > 0 ? squeezing_gauge(container, snapshot, plan.load) : std::nullopt;
        if (!gauge) return;
        lenders.emplace_back(-claim.untested_bytes, container.instance);
        if (gauge == host_gauge) lenders_to_host.push_back(&container);
        // Cache beyond the request goes first, and is lent with no test.
        const auto lost = std::min(lost_bytes(container, history.caches.at(container.instance)),
                                   room_in_request_bytes(container) - cache_of(container));
        if (lost >= claim.slice_bytes) begin_test(container, lost, *gauge, false, snapshot, history, plan);
    });
    std::ranges::sort(lenders);
    lenders.resize(std::min(lenders.size(), most_lenders_read));
    for (const auto& [key, instance] : lenders) plan.alert.lenders.push_back(instance);

    const bool at_sample = is_sample(snapshot.node.trigger);
    if (at_sample && follow_caches(snapshot, history)) {
        // The growers stay held until the next step has judged the shortage anew.
        plan.alert.look_within_ms(0);
        return;
    }
    for (const Container* lender : lenders_to_host) take_slice(*lender, snapshot, history, plan);
    if (at_sample) end_tests(snapshot, history, plan);
}

void note_trim_outcome(const Action& action, bool succeeded, History& history) {
    if (const auto use = history.caches.find(action.instance); use != history.caches.end())
        use->second.refuses_trims = !succeeded;
}

}  // namespace cgwarden::policy
