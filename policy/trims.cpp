#include "policy/trims.hpp"

#include "policy/format_size.hpp"
#include "policy/victims.hpp"

#include <fmt/format.h>

namespace cgwarden::policy {
namespace {

constexpr std::int64_t allowance_lasts_ms = 600'000;
constexpr std::int64_t least_allowance_bytes = 64 * mebibyte;
constexpr std::int64_t least_trim_bytes = 2 * mebibyte;
constexpr std::size_t most_trims_per_sample = 16;

}  // namespace

void plan_trims(const Snapshot& snapshot, History& history, Plan& plan) {
    if (!(history.breached_ms > history.now_ms - allowance_lasts_ms)) return history.batch_cache_allowed_bytes.reset();

    Candidates holders = line_up(snapshot, history, [](const Container& job) {
        return Candidate{&job, static_cast<double>(cache_of(job)), 0};
    });
    std::int64_t held_bytes = 0;
    for (const Candidate& holder : holders) held_bytes += cache_of(*holder.container);
    Count& allowed_bytes = history.batch_cache_allowed_bytes;
    if (history.breached_ms == history.now_ms && held_bytes > least_allowance_bytes)
        allowed_bytes = std::max(least_allowance_bytes, std::min(held_bytes, allowed_bytes.value_or(held_bytes)) / 2);
    if (!allowed_bytes || held_bytes <= allowed_bytes) return;

    // Well under the allowance, so that a scan does not need a trim at every sample.
    const double part = 1 - 0.75 * static_cast<double>(*allowed_bytes) / static_cast<double>(held_bytes);
    std::ranges::stable_sort(holders, std::greater{}, &Candidate::gain);
    holders.resize(std::min(holders.size(), most_trims_per_sample));
    for (const Candidate& holder : holders) {
        const auto bytes = static_cast<std::int64_t>(holder.gain * part);
        if (bytes < least_trim_bytes) break;
        Action& action = plan.actions.emplace_back(action_on(*holder.container, Verb::trim, Reason::memory));
        action.memory_gain_bytes = bytes;
        action.why = fmt::format("the kernel took protected cache, so opportunistic work keeps {} of its {}",
                                 format_size(allowed_bytes), format_size(held_bytes));
    }
}

}  // namespace cgwarden::policy
