// Slows batch work on a disk while that shortens the services' waits.
//
// A service always waits for its own reads and commits, so what counts is its wait for each operation, against the
// usual one. Each cut is a trial: one that does not shorten the wait is taken back, and that wait becomes the usual.
#pragma once

#include "policy/history.hpp"

namespace cgwarden::policy {

/// A slower writer could hold up a journal that it shares with the services.
inline constexpr std::int64_t least_write_bytes_per_s = 4 * mebibyte;

/// Between samples it only cuts.
void plan_disks(const Snapshot& snapshot, History& history, Plan& plan);

void note_disk_outcome(const Action& action, bool succeeded, History& history);

}  // namespace cgwarden::policy
