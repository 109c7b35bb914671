// Who else competes for CPU on the way from the root to a container.
#pragma once

#include "cgroup/mounts.hpp"

namespace cgwarden::cgroup {

/// On the v2 scale.
struct Rivalry {
    Count own_weight;
    Count own_kernel_weight;
    std::int64_t rival_weight = 0;
    bool holds_processes = false;  ///< Directly, where they compete with its children.
    /// It has children that the caller does not count, full or empty, other than runtimes' helpers.
    bool holds_strangers = false;
};

/// Sums the weights of the children of `path` that hold processes, except those that the caller counts itself.
[[nodiscard]] Rivalry read_rivalry(const Mounts& mounts, const std::string& path,
                                   const std::function<bool(const std::string&)>& is_counted);

}  // namespace cgwarden::cgroup
