// The end of a victim's grace: the kill if its room is still needed, and otherwise its release.
#pragma once

#include "policy/history.hpp"
#include "policy/settings.hpp"

namespace cgwarden::policy {

void escalate_endings(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan);

}  // namespace cgwarden::policy
