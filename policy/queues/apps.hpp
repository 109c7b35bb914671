// A leaf queue's containers and demands, grouped into apps.
#pragma once

#include "policy/queues/usage.hpp"

namespace cgwarden::policy {

struct App {
    std::string_view user;
    std::int64_t priority = 0;
    const Container* oldest = nullptr;
    std::int64_t fixed_bytes = 0;    ///< Held by containers that are never taken, and by leases.
    std::int64_t movable_bytes = 0;  ///< Held by `movable`.
    std::int64_t pending_bytes = 0;
    std::vector<const Container*> movable;  ///< The next to go is last.

    /// Takes the next container off `movable`.
    const Container* give_up_next();
};

/// The most important first: by priority, then by age. A container with no app is an app by itself.
/// Containers that are already dying are left out.
[[nodiscard]] std::vector<App> apps_of(const QueueUsage& usage, const History& history);

}  // namespace cgwarden::policy
