// One run of a command, in a cgroup of its own.
//
// This process stays outside the cgroup, and passes signals on. A second one, the witness, sits inside. It gets the
// agent's SIGTERM along with the command, so a preemption shows whatever the command makes of it.
#pragma once

#include "agent/app/exec/input.hpp"
#include "cgroup/job_group.hpp"

namespace cgwarden {

struct RunResult {
    int wait_status = 0;
    bool was_preempted = false;
    bool was_told_to_stop = false;  ///< By a signal to this process.
};

/// Called with the processes waiting in their cgroup, or with why there is none. Returns whether an agent will rank
/// them. If not, they get the lowest priority.
using BeforeStart = std::function<bool(const std::string& why_no_cgroup)>;

/// Returns when the command and all that it has started are gone, and the cgroup too.
[[nodiscard]] RunResult run_in_group(const std::vector<std::string>& command, cgroup::JobGroup group, Input& input,
                                     const BeforeStart& before_start);

/// Ends this process as the command ended.
[[noreturn]] void exit_like(int wait_status);

}  // namespace cgwarden
