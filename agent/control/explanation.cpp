#include "agent/control/explanation.hpp"

#include "agent/base/units.hpp"
#include "policy/load.hpp"
#include "policy/shares.hpp"

#include <fmt/core.h>

#include <cmath>

namespace cgwarden {
namespace {

constexpr const char* unsettled = "its runtime has not yet said who it is";

std::string explain_weight(const policy::Container& container, const Facts& facts, const Choices& choices,
                           const policy::Share& share, const policy::ShareSettings& shares) {
    const policy::Profile& profile = *container.profile;
    if (!profile.cpu_weight) return "none: the CPU controller is not switched on for its cgroup";
    if (choices.shares.value == false) return "left alone: shares = false in the " + choices.shares.source;
    if (!profile.cpu_weight_managed) {
        return fmt::format("left alone: {} chose it; a rule with shares = true would take it over",
                           runtime_sets_weight(facts.match) ? "its runtime" : "somebody");
    }
    if (profile.certainty != policy::Certainty::settled) return fmt::format("left alone: {}", unsettled);
    if (profile.service_class == policy::Class::opportunistic) return "opportunistic work gets the lowest weight, 1";
    if (!profile.memory_request_bytes) return "left alone: it has no memory request";

    const auto request_bytes = *profile.memory_request_bytes;
    const double cores = policy::cores_entitled(request_bytes, shares);
    const auto unscaled = std::llround(cores * policy::weight_per_core);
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
            scale, target, policy::default_weight);
    } else if (target < unscaled) {
        text += fmt::format("; scaled to {} with its siblings, as the kernel's maximum is {}", target,
                            policy::highest_weight);
    }
    return text;
}

std::string explain_standing(const policy::Container& container, Standing standing) {
    const policy::Profile& profile = *container.profile;
    if (standing.victim_rank) {
        const policy::Blame& blame = standing.blame;
        const auto growth = blame.grown_bytes == 0
                                ? ""
                                : fmt::format("grown by {} lately{}, ", format_size(blame.grown_bytes),
                                              blame.is_growing ? " and still growing" : "");
        const auto over_bytes = policy::held_bytes(container.usage) - profile.memory_request_bytes.value_or(0);
        return fmt::format("number {} in line: priority {}, {}{} {} its request; ending it would free {}",
                           *standing.victim_rank, profile.priority, growth, format_size(std::abs(over_bytes)),
                           over_bytes > 0 ? "over" : "under", format_size(policy::memory_gain_bytes(container)));
    }
    if (profile.certainty != policy::Certainty::settled) return fmt::format("none: {}", unsettled);
    if (profile.service_class == policy::Class::guaranteed) return "none: guaranteed containers are never preempted";
    if (profile.holds_agent) return "none: the agent runs in it";
    return policy::memory_gain_bytes(container) == 0 ? "none: ending it would free no memory"
                                                     : "none: it has already been chosen";
}

}  // namespace

Explanation explain(const policy::Container& container, const Facts& facts, const Choices& choices,
                    const policy::Share& share, const policy::Settings& settings, Standing standing) {
    const auto source = [](const auto& choice) { return choice.value ? choice.source : "default"; };
    auto queue_source = source(choices.queue);
    if (choices.queue.value && !settings.queues.find_leaf(*choices.queue.value))
        queue_source += "; there is no such leaf queue";
    return {source(choices.service_class),
            source(choices.memory_request_bytes),
            source(choices.priority),
            queue_source,
            source(choices.app),
            source(choices.user),
            explain_weight(container, facts, choices, share, settings.shares),
            explain_standing(container, standing)};
}

}  // namespace cgwarden
