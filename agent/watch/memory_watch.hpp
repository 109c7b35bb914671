// Says "look now" when memory may have reached a level. It reads only counters that cost the same on any node.
#pragma once

#include "agent/sampling/sampler.hpp"
#include "policy/pace.hpp"

namespace cgwarden {

class MemoryWatch {
public:
    /// `look` must end with `aim`.
    MemoryWatch(EventLoop& loop, const Clock& clock, Sampler& sampler, Task look)
        : clock_(clock), sampler_(sampler), look_(std::move(look)), timer_(loop) {}

    /// Call after each step.
    void aim(const policy::Alert& alert);
    void look_soon();

    [[nodiscard]] const std::vector<policy::Level>& levels() const { return pace_.levels(); }
    /// When the timer will call `wake`; empty if it will not.
    [[nodiscard]] policy::Count wake_ns() const { return wake_ns_; }
    void wake();

private:
    void sleep();

    const Clock& clock_;
    Sampler& sampler_;
    Task look_;
    Timer timer_;
    policy::Pace pace_;
    policy::Count look_ns_;
    policy::Count wake_ns_;
};

}  // namespace cgwarden
