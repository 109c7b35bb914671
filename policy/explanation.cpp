#include "policy/explanation.hpp"

#include "policy/format_size.hpp"
#include "policy/load.hpp"

#include <fmt/format.h>

#include <cmath>

namespace cgwarden::policy {
namespace {

constexpr const char* unsettled = "its runtime has not yet said who it is";

}  // namespace

std::string explain_weight(const Profile& profile, const Share& share, const ShareSettings& shares) {
    if (profile.certainty != Certainty::settled) return fmt::format("left alone: {}", unsettled);
    if (profile.service_class == Class::opportunistic) return "opportunistic work gets the lowest weight, 1";
    if (!profile.memory_request_bytes) return "left alone: it has no memory request";

    const auto request_bytes = *profile.memory_request_bytes;
    const double cores = cores_entitled(request_bytes, shares);
    const auto unscaled = std::llround(cores * weight_per_core);
    std::string counted = format_size(request_bytes);
    if (request_bytes < shares.min_memory_bytes)
        counted += fmt::format(", raised to min_memory {},", format_size(shares.min_memory_bytes));
    if (shares.max_memory_bytes && request_bytes > shares.max_memory_bytes)
        counted += fmt::format(", cut to max_memory {},", format_size(shares.max_memory_bytes));
    auto text = fmt::format("{} / {} per core = {:.4g} cores; x 100 = weight {}", counted,
                            format_size(shares.memory_per_core_bytes), cores, unscaled);
    const auto target = share.cpu_weight_target.value_or(unscaled);
    if (const double scale = share.cpu_weight_scale.value_or(1); scale > 1) {
        text += fmt::format(
            "; x {:.3g} with its siblings = {}, so that the busy ones average the default weight, {}, against "
            "neighbours that the agent does not weight",
            scale, target, default_weight);
    } else if (target < unscaled) {
        text += fmt::format("; scaled to {} with its siblings, as the kernel's maximum is {}", target, highest_weight);
    }
    return text;
}

std::string explain_standing(const Container& container, Standing standing) {
    const Profile& profile = *container.profile;
    if (standing.victim_rank) {
        const Blame& blame = standing.blame;
        const auto growth = blame.grown_bytes == 0
                                ? ""
                                : fmt::format("grown by {} lately{}, ", format_size(blame.grown_bytes),
                                              blame.is_growing ? " and still growing" : "");
        const auto over_bytes = owned_bytes(container.usage) - profile.memory_request_bytes.value_or(0);
        return fmt::format("number {} in line: priority {}, {}{} {} its request; ending it would free {}",
                           *standing.victim_rank, profile.priority, growth, format_size(std::abs(over_bytes)),
                           over_bytes > 0 ? "over" : "under", format_size(memory_gain_bytes(container)));
    }
    if (profile.certainty != Certainty::settled) return fmt::format("none: {}", unsettled);
    if (profile.service_class == Class::guaranteed) return "none: guaranteed containers are never preempted";
    if (profile.holds_agent) return "none: the agent runs in it";
    return memory_gain_bytes(container) == 0 ? "none: ending it would free no memory"
                                             : "none: it has already been chosen";
}

}  // namespace cgwarden::policy
