// Finds the memory that would die with a possible victim, and that its cgroup does not show as such.
#pragma once

#include "agent/base/event_loop.hpp"
#include "agent/sampling/tracked.hpp"

namespace cgwarden {

class Holdings {
public:
    /// Called from the loop. The container may have gone by then.
    using Found = std::function<void(policy::Instance, std::int64_t own_shared_bytes)>;

    Holdings(EventLoop& loop, const Clock& clock, Found found) : loop_(loop), clock_(clock), found_(std::move(found)) {}

    /// Call when the container's usage or class may have changed. Looks at processes only where that could matter.
    void update(Tracked& tracked, policy::Container& container, std::int64_t surplus_huge_bytes);

private:
    void inspect_shared_memory(Tracked& tracked, policy::Container& container);

    EventLoop& loop_;
    const Clock& clock_;
    Found found_;
    bool is_stuck_ = false;
    Worker worker_;
};

}  // namespace cgwarden
