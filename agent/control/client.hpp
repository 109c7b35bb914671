// The calling side of the control socket.
#pragma once

#include "agent/control/request.hpp"

#include <stdexcept>

namespace cgwarden {

/// No agent listens there, or this user may not talk to it.
struct NoAgent : std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct Response {
    std::string records;
    Reply reply;
};

/// Takes the closing `reply` record off an answer. Throws if there is none.
[[nodiscard]] Response split_response(std::string lines);

/// Blocks for the whole answer. Throws NoAgent, or std::runtime_error if it does not come.
[[nodiscard]] Response call_agent(const std::string& state_dir, const Request& request);

}  // namespace cgwarden
