// A process that thaws what the agent has frozen, once the agent is gone. Under systemd, ExecStopPost does that.
#pragma once

#include "cgroup/file.hpp"

namespace cgwarden {

inline constexpr const char* thawer_command_name = "thaw-after-agent";

/// The thawer acts when the descriptor is closed, as it is however this process ends. Invalid, with errno, on failure.
[[nodiscard]] cgroup::Fd start_thawer(const std::string& ledger_path, const std::string& cgroup_root);

/// The thawer itself.
void thaw_after_agent(const std::string& ledger_path, const std::string& cgroup_root);

}  // namespace cgwarden
