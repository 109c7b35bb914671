#include "cgroup/paging.hpp"

#include <fmt/format.h>

#include <csignal>
#include <ctime>

namespace cgwarden::cgroup {
namespace {

std::error_code reclaim(const Fd& directory, std::int64_t bytes) {
    std::error_code error;
    // Linux 6.16 can be told to take anonymous memory alone, and 6.11 to prefer it.
    for (const char* option : {" swappiness=max", " swappiness=200", ""}) {
        error = write_at(directory, "memory.reclaim", fmt::format("{}{}", bytes, option));
        if (error != std::errc::invalid_argument) break;
    }
    return error;
}

/// cgroup v1 can only empty a group altogether, and only a signal stops that. So this thread gets one every 20 ms.
std::error_code empty_until(const Fd& directory, const std::function<bool()>& is_enough) {
    struct sigaction interruption {};
    interruption.sa_handler = [](int) {};
    ::sigaction(SIGRTMIN, &interruption, nullptr);
    sigset_t signals{};
    ::sigaddset(&signals, SIGRTMIN);
    ::pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGRTMIN;
    event._sigev_un._tid = ::gettid();
    timer_t timer{};
    if (::timer_create(CLOCK_MONOTONIC, &event, &timer) != 0) return last_error();
    constexpr timespec slice{0, 20'000'000};
    constexpr itimerspec period{slice, slice};
    ::timer_settime(timer, 0, &period, nullptr);
    constexpr int most_slices = 100;
    auto error = std::make_error_code(std::errc::interrupted);
    for (int turn = 0; turn < most_slices && error == std::errc::interrupted && !is_enough(); ++turn)
        error = write_at(directory, "memory.force_empty", "0");
    ::timer_delete(timer);
    return error && error != std::errc::interrupted ? error
                                                    : make_error_code(std::errc::resource_unavailable_try_again);
}

}  // namespace

std::error_code page_out(const Address& group, std::int64_t bytes) {
    const Fd directory = group.open(Controller::memory);
    const bool is_v2 = group.mounts->is_v2();
    const auto usage_bytes = [&] {
        return parse_number(read_at(directory, is_v2 ? "memory.current" : "memory.usage_in_bytes")).value_or(0);
    };
    const auto before_bytes = usage_bytes();
    const auto error = is_v2 ? reclaim(directory, bytes)
                             : empty_until(directory, [&] { return before_bytes - usage_bytes() >= bytes; });
    if (error != std::errc::resource_unavailable_try_again) return error;
    return before_bytes - usage_bytes() >= bytes / 8 ? std::error_code{}
                                                     : std::make_error_code(std::errc::no_space_on_device);
}

}  // namespace cgwarden::cgroup
