// What a command asks of the running agent.
#pragma once

#include "agent/records/fields.hpp"

namespace cgwarden {

enum class Command { snapshot, queues, explain, admit, reload };
constexpr auto names_of(Command) { return std::array{"snapshot", "queues", "explain", "admit", "reload"}; }

/// A reply's status for a caller who may not ask.
inline constexpr int status_denied = 77;

struct Request {
    Command command = Command::snapshot;
    std::string name = {};       ///< For `explain`.
    policy::Demand demand = {};  ///< For `admit`.
    std::int64_t wait_ms = 0;
};

[[nodiscard]] std::string format_request(const Request& request);
/// Throws InputError.
[[nodiscard]] Request parse_request(std::string_view line);

}  // namespace cgwarden
