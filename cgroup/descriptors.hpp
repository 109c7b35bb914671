// The process's allowance of file descriptors.
#pragma once

#include <cstdint>

namespace cgwarden::cgroup {

/// Opens those that are closed. Call it first of all.
void fill_standard_streams();

/// Raises the limit and sizes the kernel's table. Call it before there are threads.
void claim_descriptors();

/// How many may be held open between samples.
[[nodiscard]] std::int64_t descriptors_to_spare();

/// How many connections to allow, where `usual` is the number with descriptors to spare. Callers must never use up
/// those that a kill needs.
[[nodiscard]] std::size_t connections_allowed(std::size_t usual);

}  // namespace cgwarden::cgroup
