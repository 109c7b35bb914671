// A caller's way through admission: the ruling, the lease, and the container that takes it over.
#pragma once

#include "policy/history.hpp"
#include "policy/settings.hpp"

namespace cgwarden::policy {

/// Brings the bookings up to date, grants what fits, and refuses those whose time is up.
void plan_admissions(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan);

}  // namespace cgwarden::policy
