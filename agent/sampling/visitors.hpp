// Finds the paused containers that somebody is waiting for: to take a signal to stop, or to run a command.
#pragma once

#include "agent/base/event_loop.hpp"
#include "agent/sampling/tracked.hpp"

namespace cgwarden {

class Visitors {
public:
    /// Called from the loop. The container may have gone by then.
    using Found = std::function<void(policy::Instance)>;

    Visitors(EventLoop& loop, const Clock& clock, Found found) : loop_(loop), clock_(clock), found_(std::move(found)) {}

    /// Call after each step. The processes are looked at off the loop, a few times a second.
    void follow(const std::vector<const ContainerCgroup*>& paused);

private:
    /// The members at the first look. Only the worker touches it.
    using Residents = std::shared_ptr<std::optional<std::vector<pid_t>>>;

    EventLoop& loop_;
    const Clock& clock_;
    Found found_;
    std::map<policy::Instance, Residents> residents_;
    std::int64_t due_ms_ = 0;
    std::size_t unanswered_ = 0;
    Worker worker_;
};

}  // namespace cgwarden
