// Says "look now" when the kernel reports that a service stalls on a disk.
#pragma once

#include "agent/sampling/sampler.hpp"

namespace cgwarden {

class StallWatch {
public:
    StallWatch(EventLoop& loop, Sampler& sampler, Task look);

    /// Call after each step that has named them.
    void aim(const std::vector<policy::Instance>& disk_users);

private:
    void listen();

    Sampler& sampler_;
    Task look_;
    std::map<policy::Instance, cgroup::Fd> triggers_;
    cgroup::Fd poller_;
    Readable readable_;
    Timer timer_;
};

}  // namespace cgwarden
