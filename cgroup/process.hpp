// What /proc tells about one process, and its rank among others.
#pragma once

#include "cgroup/file.hpp"

#include <vector>

namespace cgwarden::cgroup {

[[nodiscard]] std::string proc_path(pid_t pid, std::string_view name);

struct ProcessStatus {
    std::string name;
    Count user;
    Count parent;
    std::int64_t mapped_shared_bytes = 0;
    std::int64_t huge_bytes = 0;
    /// It neither catches, blocks nor ignores that signal.
    bool sigterm_is_default = false;
    /// A signal with which runtimes and init systems stop a process is waiting to be taken.
    bool is_told_to_stop = false;
};
[[nodiscard]] ProcessStatus parse_process_status(Text text);
[[nodiscard]] ProcessStatus read_process_status(pid_t pid);

/// Whether SIGTERM would end it on the spot, with none of its own code run.
[[nodiscard]] bool dies_of_sigterm(pid_t pid);

[[nodiscard]] std::vector<pid_t> list_own_children();

/// Its children inherit these. The second is for the CPU and the disks.
void offer_to_oom_killer(pid_t pid);
void give_lowest_priority(pid_t pid);

struct TmpfsMount {
    dev_t device = 0;
    std::string path;
};
[[nodiscard]] std::vector<TmpfsMount> parse_tmpfs_mounts(Text mountinfo);

/// A shared mapping of something that has no name in any filesystem.
struct NamelessMapping {
    dev_t device = 0;
    ino_t inode = 0;
    std::int64_t bytes = 0;
    bool is_system_v = false;
};
[[nodiscard]] std::vector<NamelessMapping> parse_nameless_mappings(Text maps);

}  // namespace cgwarden::cgroup
