// The policy's one entry point, for live running and for replay alike.
#pragma once

#include "policy/history.hpp"
#include "policy/settings.hpp"

namespace cgwarden::policy {

/// Expects `assign_shares` to have run on the snapshot. A `watch` snapshot is judged on memory alone.
[[nodiscard]] Plan decide(const Snapshot& snapshot, const Settings& settings, History& history);

}  // namespace cgwarden::policy
