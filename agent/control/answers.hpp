// The answers to the commands that only look, as records.
#pragma once

#include "agent/control/request.hpp"
#include "agent/core/warden.hpp"

namespace cgwarden {

/// For `snapshot`, `queues` and `explain`. Copies what the answer needs, and returns the rest of the work, which any
/// thread may do. Its text ends with a `reply` record. Throws InputError for a name that fits nobody.
[[nodiscard]] std::function<std::string()> prepare_answer(const Request& request, const Warden& warden,
                                                          const Config& config, std::int64_t dropped_records);

}  // namespace cgwarden
