// The oom_score_adj of a cgroup's processes, by which the kernel's OOM killer chooses.
#pragma once

#include "cgroup/mounts.hpp"

namespace cgwarden::cgroup {

inline constexpr std::int64_t highest_oom_score = 1'000;

/// What the runtime gave its processes: the lowest value that is not negative. Any other is somebody's choice.
[[nodiscard]] Count read_usual_oom_score(const Address& group);

/// For each process that has the value `from`. Their later children inherit the new one.
std::error_code replace_oom_scores(const Address& group, std::int64_t from, std::int64_t to);

}  // namespace cgwarden::cgroup
