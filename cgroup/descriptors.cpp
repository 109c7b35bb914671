#include "cgroup/descriptors.hpp"

#include "cgroup/file.hpp"

#include <sys/resource.h>

#include <algorithm>

namespace cgwarden::cgroup {
namespace {

/// For sockets, signalling, and the files that are opened one at a time.
constexpr std::int64_t reserved_descriptors = 512;
/// Enough for 5,000 containers, at 128 KiB.
constexpr rlim_t table_size = 1U << 14;

}  // namespace

void fill_standard_streams() {
    // A closed standard stream would hand its number to the next file opened, and records would land in that.
    for (int stream = 0; stream <= 2; ++stream) {
        if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
    }
}

void claim_descriptors() {
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, 1U << 20);
    ::setrlimit(RLIMIT_NOFILE, &limit);
    // Once there are threads, each doubling of the table waits up to 20 ms for RCU, perhaps in the middle of a kill.
    const Fd last(::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, std::min(limit.rlim_cur, table_size) - 1));
}

std::int64_t descriptors_to_spare() { return ::sysconf(_SC_OPEN_MAX) - reserved_descriptors; }

std::size_t connections_allowed(std::size_t usual) {
    constexpr std::int64_t own = 48;
    const auto left = std::clamp<std::int64_t>(::sysconf(_SC_OPEN_MAX), own, reserved_descriptors) - own;
    return std::max<std::size_t>(2, usual * static_cast<std::size_t>(left) / (reserved_descriptors - own));
}

}  // namespace cgwarden::cgroup
