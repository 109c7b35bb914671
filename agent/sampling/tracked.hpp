// The sampler's notes on one life of one container or service.
#pragma once

#include "agent/sampling/contention.hpp"
#include "agent/sampling/meter.hpp"
#include "cgroup/details.hpp"

namespace cgwarden {

struct Tracked {
    Discovery::Cgroup cgroup;
    Meter meter = {};
    std::int64_t refresh_due_ms = 0;
    bool sampled = false;
    bool refreshed = false;
    bool complained = false;
    bool has_old_profile = false;  ///< The rules have changed since it was made.
    policy::Count emptied_ms = {};
    policy::Count oom_killed_ms = {};
    policy::Count let_off_ms = {};  ///< After it had been signalled.
    /// The last look at which of its shared memory is its own.
    policy::Count inspected_ms = {};
    std::int64_t inspected_shared_bytes = 0;
    bool inspecting = false;
    std::int64_t details_due_ms = 0;
    policy::Count cpu_time_at_details_ns = {};
    std::shared_ptr<const cgroup::Details> details = {};
    std::unique_ptr<ContentionMeter> contention = {};  ///< From its first reading on.
    policy::Count cpu_time_at_contention_ns = {};
    policy::Count refaults_at_contention_bytes = {};
    bool is_glanced_at = false;

    [[nodiscard]] bool is_signalled() const { return cgroup->signalled_pids.has_value(); }
};

}  // namespace cgwarden
