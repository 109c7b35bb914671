#include "cgroup/process.hpp"

#include "cgroup/lines.hpp"
#include "cgroup/oom_scores.hpp"

#include <fmt/format.h>
#include <linux/ioprio.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <array>
#include <csignal>

namespace cgwarden::cgroup {
namespace {

std::uint64_t to_unsigned(std::string_view word, int base) {
    std::uint64_t value = 0;
    std::from_chars(word.data(), word.data() + word.size(), value, base);
    return value;
}

std::pair<std::uint64_t, std::uint64_t> to_pair(std::string_view word, char separator, int base) {
    return {to_unsigned(word, base), to_unsigned(word.substr(word.find(separator) + 1), base)};
}

dev_t to_device(std::string_view word, int base) {
    const auto [major, minor] = to_pair(word, ':', base);
    return makedev(static_cast<unsigned>(major), static_cast<unsigned>(minor));
}

bool holds_stop_signal(std::uint64_t mask) {
    // The last two are how LXC and systemd-nspawn halt a container.
    return std::ranges::any_of(std::array{SIGHUP, SIGINT, SIGQUIT, SIGABRT, SIGKILL, SIGTERM, SIGPWR, SIGRTMIN + 3},
                               [&](int signal) { return (mask >> (signal - 1) & 1U) != 0; });
}

}  // namespace

std::string proc_path(pid_t pid, std::string_view name) { return fmt::format("/proc/{}/{}", pid, name); }

ProcessStatus parse_process_status(Text text) {
    ProcessStatus status;
    int masks_without_sigterm = 0;
    for_each_line(text, [&](std::string_view line) {
        const auto key = line.substr(0, line.find(":\t"));
        line.remove_prefix(std::min(line.size(), key.size() + 2));
        if (key == "Name") status.name = line;
        if (key == "Uid") status.user = to_count(line.substr(0, line.find('\t')));
        if (key == "PPid") status.parent = to_count(line);
        if (key == "SigPnd" || key == "ShdPnd") status.is_told_to_stop |= holds_stop_signal(to_unsigned(line, 16));
        if (key == "RssShmem") status.mapped_shared_bytes = to_size(take_word(line)).value_or(0) * 1024;
        if (key == "HugetlbPages") status.huge_bytes = to_size(take_word(line)).value_or(0) * 1024;
        if (key == "SigBlk" || key == "SigIgn" || key == "SigCgt")
            masks_without_sigterm += (to_unsigned(line, 16) >> (SIGTERM - 1) & 1U) == 0 ? 1 : 0;
    });
    status.sigterm_is_default = masks_without_sigterm == 3;
    return status;
}

ProcessStatus read_process_status(pid_t pid) { return parse_process_status(read_path(proc_path(pid, "status"))); }

bool dies_of_sigterm(pid_t pid) {
    // While a thread waits in sigwait, the signals that it waits for do not show as blocked.
    return read_process_status(pid).sigterm_is_default &&
           read_path(proc_path(pid, "wchan")).value_or("").find("sigtimedwait") == std::string_view::npos;
}

std::vector<pid_t> list_own_children() {
    std::vector<pid_t> pids;
    for (auto words = read_path("/proc/thread-self/children").value_or("");
         const Count pid = to_count(take_word(words));)
        pids.push_back(static_cast<pid_t>(*pid));
    return pids;
}

void offer_to_oom_killer(pid_t pid) {
    write_at(open_directory(proc_path(pid, "")), "oom_score_adj", std::to_string(highest_oom_score));
}

void give_lowest_priority(pid_t pid) {
    constexpr int nicest = 19;
    ::setpriority(PRIO_PROCESS, static_cast<id_t>(pid), nicest);
    const sched_param none{};
    ::sched_setscheduler(pid, SCHED_IDLE, &none);
    ::syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, pid, IOPRIO_CLASS_IDLE << IOPRIO_CLASS_SHIFT);
}

std::vector<TmpfsMount> parse_tmpfs_mounts(Text mountinfo) {
    std::vector<TmpfsMount> mounts;
    for_each_line(mountinfo, [&](std::string_view line) {
        if (line.find(" - tmpfs ") == std::string_view::npos) return;
        take_word(line);
        take_word(line);
        const dev_t device = to_device(take_word(line), 10);
        take_word(line);
        mounts.push_back({device, std::string(take_word(line))});
    });
    return mounts;
}

std::vector<NamelessMapping> parse_nameless_mappings(Text maps) {
    std::vector<NamelessMapping> mappings;
    for_each_line(maps, [&](std::string_view line) {
        const auto [start, end] = to_pair(take_word(line), '-', 16);
        if (!take_word(line).ends_with('s') || end - start >= absurd) return;
        take_word(line);
        const dev_t device = to_device(take_word(line), 16);
        const ino_t inode = to_unsigned(take_word(line), 10);
        const bool is_deleted = line.ends_with(" (deleted)");
        const auto name = take_word(line);
        if (is_deleted || name.starts_with("[anon_shmem:"))
            mappings.push_back({device, inode, static_cast<std::int64_t>(end - start), name.starts_with("/SYSV")});
    });
    return mappings;
}

}  // namespace cgwarden::cgroup
