// The name of a cgroup that `cgwarden exec` makes. It carries the job's labels, so any agent can tell who the job is.
//
//   cgwarden-exec:NAME:TAG[:KEY:VALUE]...[.scope]
#pragma once

#include <map>
#include <string>

namespace cgwarden::cgroup {

inline constexpr std::string_view exec_prefix = "cgwarden-exec:";

/// What the agent's SIGTERM to such a job carries, so that `exec` can tell it from anybody else's.
inline constexpr int preemption_mark = 0x63677764;

/// Without the suffix. `labels` are without "cgwarden.".
[[nodiscard]] std::string exec_group_name(const std::string& name, const std::string& tag,
                                          const std::map<std::string, std::string>& labels);

struct ExecName {
    std::string name;
    std::string tag;
    std::map<std::string, std::string> labels;  ///< With "cgwarden.".
};
[[nodiscard]] ExecName parse_exec_path(std::string_view path);

}  // namespace cgwarden::cgroup
