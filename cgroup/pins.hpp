// Page cache that `memory.min` keeps from being reclaimed, although the kernel calls it available.
#pragma once

#include "cgroup/mounts.hpp"

#include <map>

namespace cgwarden::cgroup {

/// Bytes by cgroup, each with those below it.
using Pins = std::map<std::string, std::int64_t, std::less<>>;

/// Against a shortage in `top`, which is empty for the host. Only cgroups with some are listed, `top` among them.
[[nodiscard]] Pins read_pins(const Mounts& mounts, const std::string& top);

}  // namespace cgwarden::cgroup
