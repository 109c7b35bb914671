// How far siblings' weights are scaled up, so that they lose nothing to neighbours that the agent does not weight.
#pragma once

#include "policy/history.hpp"

#include <span>

namespace cgwarden::policy {

/// A container whose weight follows from its request.
struct Sibling {
    const Container* container;
    double cores_entitled;
};

/// The weight for each entitled core at which the busy ones among `siblings` average the default weight. With nobody
/// active, enough for all of them together, and no less than now.
[[nodiscard]] double lift_needed(std::span<const Sibling> siblings, const Lift& lift);

/// Whether it has changed lately, and so may well change again.
[[nodiscard]] bool is_restless(const Lift& lift, std::int64_t now_ms);

/// Rises at once. Falls once less has been enough for a while, and that while grows when falling proves a mistake.
void follow_need(Lift& lift, double needed_per_core, std::int64_t now_ms);

}  // namespace cgwarden::policy
