// The process's allowance of file descriptors.
#pragma once

#include <cstdint>

namespace cgwarden {

/// Raises the limit and sizes the kernel's table. Call once, before any thread starts.
void claim_descriptors();

/// How many may be held open between samples.
[[nodiscard]] std::int64_t descriptors_to_spare();

}  // namespace cgwarden
