#include "cgroup/members.hpp"

#include "cgroup/exec_names.hpp"
#include "cgroup/knobs.hpp"
#include "cgroup/process.hpp"

#include <sys/syscall.h>

#include <algorithm>
#include <csignal>
#include <span>

namespace cgwarden::cgroup {
namespace {

/// Stays well inside the descriptors that sampling leaves free.
constexpr std::size_t pids_pinned_at_once = 64;

std::optional<std::vector<pid_t>> list_below(const Fd& top, const char* file = "cgroup.procs") {
    std::vector<pid_t> pids;
    const bool readable = walk(top, [&](const Fd& directory) {
        const auto text = read_at(directory, file);
        // A threaded child refuses the read; its processes are listed by its parent.
        if (!text) return means_gone(last_error()) || errno == EOPNOTSUPP;
        const auto more = parse_pids(text);
        pids.insert(pids.end(), more.begin(), more.end());
        return true;
    });
    if (!readable) return {};
    std::sort(pids.begin(), pids.end());
    pids.erase(std::unique(pids.begin(), pids.end()), pids.end());
    return pids;
}

std::error_code unless_gone(std::error_code error) {
    return means_gone(error) || error == std::errc::no_such_process ? std::error_code{} : error;
}

/// Pins as many of the pids as descriptors allow. One that has gone gets an invalid descriptor.
std::vector<Fd> pin(std::span<const pid_t> pids, std::error_code& failure) {
    // Listing the members needs descriptors too.
    std::array<Fd, 6> kept_free;
    for (Fd& spare : kept_free) spare = Fd(::dup(STDERR_FILENO));
    std::vector<Fd> pinned;
    for (const pid_t pid : pids.first(std::min(pids.size(), pids_pinned_at_once))) {
        Fd process(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
        if (!process && errno == EMFILE && !pinned.empty()) break;
        if (!process && errno != EINVAL && unless_gone(last_error())) failure = last_error();
        pinned.push_back(std::move(process));
    }
    return pinned;
}

Signalled visit_below(const Fd& directory, const Visit& visit) {
    auto pids = list_below(directory);
    if (!pids) return {last_error(), {}};
    if (std::ranges::binary_search(*pids, ::getpid()))
        return {std::make_error_code(std::errc::resource_deadlock_would_occur), {}};
    std::error_code failure;
    for (std::span<const pid_t> rest = *pids; !rest.empty();) {
        const auto pinned = pin(rest, failure);
        // A pid that is still listed after it was pinned belongs to the group, whoever had that number before.
        const auto members = list_below(directory);
        if (!members) return {last_error(), std::move(*pids)};
        for (std::size_t index = 0; index < pinned.size(); ++index) {
            if (!pinned[index] || !std::ranges::binary_search(*members, rest[index])) continue;
            if (const auto error = unless_gone(visit(rest[index], pinned[index]))) failure = error;
        }
        rest = rest.subspan(pinned.size());
    }
    return {failure, std::move(*pids)};
}

/// Slurm keeps its step daemon in the job's cgroup. Without it nobody reports the job's end, and its allocation stays
/// taken.
bool is_spared(pid_t pid, Runtime runtime) {
    if (runtime != Runtime::slurm) return false;
    // Any job can give itself the name, but not the user.
    const ProcessStatus status = read_process_status(pid);
    return status.name == "slurmstepd" && status.user == 0;
}

std::error_code send_marked_sigterm(const Fd& process) {
    siginfo_t signal{};
    signal.si_signo = SIGTERM;
    signal.si_code = SI_QUEUE;
    signal.si_pid = ::getpid();
    signal.si_int = preemption_mark;
    return ::syscall(SYS_pidfd_send_signal, process.get(), SIGTERM, &signal, 0) == 0 ? std::error_code{} : last_error();
}

Signalled kill_each(const Fd& directory, Runtime runtime) {
    return visit_below(directory, [&](pid_t pid, const Fd& process) {
        return is_spared(pid, runtime) ? std::error_code{} : signal_process(process, SIGKILL);
    });
}

/// Where cgroup.kill is missing, or would take too much: frozen processes cannot fork.
Signalled kill_under_freeze(const Address& group, const Fd& directory, Runtime runtime,
                            const std::function<void(bool)>& freezing) {
    freezing(true);
    write_knob(group, Knob::freeze, 1);
    Signalled outcome = kill_each(directory, runtime);
    // A fork under way at the freeze may finish after the listing, so go on until nobody new shows up.
    for (int pass = 0; pass < 16 && !std::ranges::includes(outcome.pids, list_below(directory).value_or(outcome.pids));
         ++pass) {
        outcome = kill_each(directory, runtime);
    }
    // On v1 a frozen process ignores even SIGKILL, and a child group may have been frozen on its own.
    if (const KnobDirectory freezer = open_freezer(group); freezer.directory) {
        walk(freezer.directory, [&](const Fd& below) {
            write_freeze(below, freezer.version, 0);
            return true;
        });
    }
    freezing(false);
    return outcome;
}

}  // namespace

std::optional<std::vector<pid_t>> list_members(const Address& group) {
    const Fd directory = group.open_in_tree();
    if (!directory && means_gone(last_error())) return std::vector<pid_t>{};
    return list_below(directory);
}

std::optional<std::vector<pid_t>> list_frozen(const Address& group) {
    return list_below(open_freezer(group).directory);
}

std::vector<pid_t> list_threads(const Address& group) {
    return list_below(group.open_in_tree(), group.mounts->is_v2() ? "cgroup.threads" : "tasks")
        .value_or(std::vector<pid_t>{});
}

std::optional<bool> is_populated(const Fd& directory, Version version) {
    if (!directory) return means_gone(last_error()) ? std::optional(false) : std::nullopt;
    if (version == Version::v2) {
        if (const auto populated = parse_keyed(read_at(directory, "cgroup.events"), "populated"))
            return *populated != 0;
    }
    std::optional<bool> populated = false;
    const bool saw_all = walk(directory, [&](const Fd& below) {
        const auto text = read_at(below, "cgroup.procs");
        if (text) populated = !text->empty();
        if (!text && !means_gone(last_error())) populated.reset();
        return populated == false;
    });
    return saw_all || populated == true ? populated : std::nullopt;
}

std::error_code signal_process(const Fd& process, int signal) {
    return ::syscall(SYS_pidfd_send_signal, process.get(), signal, nullptr, 0) == 0 ? std::error_code{} : last_error();
}

Signalled visit_members(const Address& group, const Visit& visit) {
    const Fd directory = group.open_in_tree();
    return directory ? visit_below(directory, visit) : Signalled{unless_gone(last_error()), {}};
}

Signalled terminate_members(const Address& group, Runtime runtime) {
    // systemd takes a service's death by SIGTERM for success.
    const bool has_services = is_plain(runtime) && (group.path.ends_with(".service") || group.path.ends_with(".slice"));
    return visit_members(group, [&](pid_t pid, const Fd& process) {
        if (is_spared(pid, runtime)) return std::error_code{};
        const auto error = runtime == Runtime::exec
                               ? send_marked_sigterm(process)
                               : signal_process(process, has_services && dies_of_sigterm(pid) ? SIGKILL : SIGTERM);
        return error ? error : signal_process(process, SIGCONT);
    });
}

void release_memory_of_dying(const Address& group) {
    std::ignore = visit_members(group, [](pid_t, const Fd& process) {
        // Refused for a process that is not dying, and before Linux 5.15.
        ::syscall(SYS_process_mrelease, process.get(), 0);
        return std::error_code{};
    });
}

Signalled kill_members(const Address& group, Runtime runtime, const std::function<void(bool)>& freezing) {
    const Fd directory = group.open_in_tree();
    if (!directory) return {unless_gone(last_error()), {}};
    auto pids = list_below(directory).value_or(std::vector<pid_t>{});
    if (std::ranges::binary_search(pids, ::getpid()))
        return {std::make_error_code(std::errc::resource_deadlock_would_occur), {}};
    if (group.mounts->is_v2() && runtime != Runtime::slurm && !write_at(directory, "cgroup.kill", "1"))
        return {{}, std::move(pids)};
    return kill_under_freeze(group, directory, runtime, freezing);
}

}  // namespace cgwarden::cgroup
