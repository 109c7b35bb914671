// Identities from the runtimes' own files. These may block, so they run off the event loop.
#pragma once

#include "agent/config/config.hpp"
#include "agent/runtime/identity.hpp"
#include "cgroup/patterns.hpp"

namespace cgwarden {

/// For Podman, containerd and CRI-O; `absent` for the others.
[[nodiscard]] Answer identify_from_files(const cgroup::Match& container, const RuntimePaths& paths);

}  // namespace cgwarden
