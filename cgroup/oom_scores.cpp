#include "cgroup/oom_scores.hpp"

#include "cgroup/members.hpp"
#include "cgroup/process.hpp"

namespace cgwarden::cgroup {

Count read_usual_oom_score(const Address& group) {
    constexpr std::size_t most_probes = 32;
    const auto pids = list_members(group).value_or(std::vector<pid_t>{});
    Count lowest;
    for (std::size_t index = 0; index < std::min(pids.size(), most_probes); ++index) {
        const auto score = parse_number(read_path(proc_path(pids[index], "oom_score_adj")));
        if (score && (!lowest || score < lowest)) lowest = score;
    }
    return lowest;
}

std::error_code replace_oom_scores(const Address& group, std::int64_t from, std::int64_t to) {
    constexpr int most_passes = 4;
    std::error_code error;
    // A child that is forked during a pass may still have the old value.
    bool replaced_any = true;
    for (int pass = 0; pass < most_passes && std::exchange(replaced_any, false) && !error; ++pass) {
        error = visit_members(group, [&](pid_t pid, const Fd& process) {
                    const Fd directory = open_directory(proc_path(pid, ""));
                    // If the process is still there, the directory is its own and no successor's.
                    if (parse_number(read_at(directory, "oom_score_adj")) != from || signal_process(process, 0))
                        return std::error_code{};
                    replaced_any = true;
                    return write_at(directory, "oom_score_adj", std::to_string(to));
                }).error;
    }
    return error;
}

}  // namespace cgwarden::cgroup
