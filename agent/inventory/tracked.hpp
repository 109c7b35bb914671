// The agent's own notes on one container's cgroup, whether or not anything runs in it.
#pragma once

#include "agent/inventory/meter.hpp"
#include "agent/inventory/profile.hpp"
#include "cgroup/details.hpp"

namespace cgwarden {

/// Lasts from the first process in the cgroup to the last.
struct Life {
    std::size_t slot = 0;  ///< In the snapshot's containers.
    policy::Count first_pid;
    bool sampled = false;
    bool refreshed = false;
    bool complained = false;
    bool over = false;
    /// The processes that were signalled. If others take their place, that is a new container.
    std::vector<pid_t> doomed;
    policy::Count emptied_ms;
    policy::Count oom_killed_ms;
    /// The last look at which of its shared memory is its own.
    policy::Count inspected_ms;
    std::int64_t inspected_shared_bytes = 0;
    bool inspecting = false;
    std::int64_t details_due_ms = 0;
    std::shared_ptr<const cgroup::Details> details;
};

struct Tracked {
    Tracked(cgroup::Address address, cgroup::Match match, cgroup::Host& host, cgroup::DescriptorBudget& budget)
        : reader(std::move(address), match.runtime, host, budget) {
        facts.cgroup = reader.address().path;
        facts.version = reader.address().mounts->version;
        facts.match = std::move(match);
    }

    cgroup::Reader reader;
    Facts facts;
    Meter meter;
    std::optional<Life> life;
    bool watched = false;
    bool is_pause = false;  ///< A pod's sandbox with nothing of substance in it.
    std::int64_t refresh_due_ms = 0;
};

}  // namespace cgwarden
