#include "agent/app/thawer.hpp"

#include "agent/enforce/ledger.hpp"

#include <spawn.h>

#include <cstdio>

namespace cgwarden {

cgroup::Fd start_thawer(const std::string& ledger_path, const std::string& cgroup_root) {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) return {};
    const cgroup::Fd its_end(ends[0]);
    cgroup::Fd own_end(ends[1]);
    posix_spawn_file_actions_t files{};
    ::posix_spawn_file_actions_init(&files);
    ::posix_spawn_file_actions_adddup2(&files, its_end.get(), STDIN_FILENO);
    ::posix_spawn_file_actions_addclosefrom_np(&files, STDOUT_FILENO);
    // In a session of its own, so that a kill of the agent's process group misses it.
    posix_spawnattr_t attributes{};
    ::posix_spawnattr_init(&attributes);
    ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    const std::array<const char*, 5> words{"cgwarden", thawer_command_name, ledger_path.c_str(), cgroup_root.c_str()};
    errno = ::posix_spawn(nullptr, "/proc/self/exe", &files, &attributes, const_cast<char**>(words.data()), environ);
    ::posix_spawn_file_actions_destroy(&files);
    return errno == 0 ? std::move(own_end) : cgroup::Fd{};
}

void thaw_after_agent(const std::string& ledger_path, const std::string& cgroup_root) {
    const cgroup::Mounts mounts = cgroup::find_mounts(cgroup_root);
    std::ignore = std::getchar();
    // It takes no lock and leaves the entries in place, so as not to stand in the next agent's way.
    const Ledger ledger(ledger_path, [](const std::string&) {});
    for (const auto& [key, entry] : ledger.entries()) {
        if (entry.setting.knob == cgroup::Knob::freeze && entry.before == 0)
            cgroup::write_knob({&mounts, entry.cgroup, entry.inode}, entry.setting, 0);
    }
}

}  // namespace cgwarden
