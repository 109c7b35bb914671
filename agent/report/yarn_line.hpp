// The audit line of YARN's NodeManager, for tools that already parse it.
#pragma once

#include "policy/overview.hpp"

namespace cgwarden {

/// None for a container until it has a CPU rate, as in YARN.
[[nodiscard]] std::string yarn_audit_lines(const policy::Overview& report);

[[nodiscard]] std::string yarn_size(std::int64_t bytes);
[[nodiscard]] std::string java_float(float value);

}  // namespace cgwarden
