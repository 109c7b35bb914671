#include "agent/watch/stall_watch.hpp"

#include <sys/epoll.h>

#include <algorithm>

namespace cgwarden {
namespace {

/// Long enough for fair rates, and over one of the slices in which the kernel meters a limit.
constexpr std::int64_t glance_ms = 150;

}  // namespace

StallWatch::StallWatch(EventLoop& loop, Sampler& sampler, Task look)
    : sampler_(sampler),
      look_(std::move(look)),
      poller_(::epoll_create1(EPOLL_CLOEXEC)),
      readable_(loop, poller_.get()),
      timer_(loop) {
    if (poller_) listen();
}

void StallWatch::aim(const std::vector<policy::Instance>& disk_users) {
    std::erase_if(triggers_, [&](const auto& entry) { return std::ranges::count(disk_users, entry.first) == 0; });
    for (const auto instance : disk_users) {
        const cgroup::Address* group = sampler_.address_of(instance);
        if (group == nullptr || triggers_.contains(instance)) continue;
        const cgroup::Fd& trigger = triggers_[instance] = cgroup::open_io_stall_trigger(*group);
        epoll_event event{EPOLLPRI | EPOLLET, {}};
        if (trigger) ::epoll_ctl(poller_.get(), EPOLL_CTL_ADD, trigger.get(), &event);
    }
}

void StallWatch::listen() {
    readable_.once([this] {
        std::array<epoll_event, 16> events{};
        ::epoll_wait(poller_.get(), events.data(), events.size(), 0);
        sampler_.begin_glance();
        timer_.after_ms(glance_ms, [this] {
            sampler_.end_glance();
            look_();
            listen();
        });
    });
}

}  // namespace cgwarden
