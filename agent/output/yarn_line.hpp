// The audit line of YARN's NodeManager, for tools that already parse it.
#pragma once

#include "policy/snapshot.hpp"

namespace cgwarden {

/// Nothing until the container has a CPU rate, as in YARN.
[[nodiscard]] std::string yarn_audit_line(const policy::Container& container, const policy::Node& node,
                                          policy::Count pid);

[[nodiscard]] std::string yarn_size(std::int64_t bytes);
[[nodiscard]] std::string java_float(float value);

}  // namespace cgwarden
