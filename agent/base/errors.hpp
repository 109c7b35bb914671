// How a command ends.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>

namespace cgwarden {

enum ExitStatus : int { exit_done = 0, exit_failed = 1, exit_bad_input = 2, exit_no_room = 3 };

/// Bad usage, config or input: the user can fix it. Any other exception is a failure.
struct InputError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// Tells the operator something without stopping.
using Warn = std::function<void(const std::string& message)>;

}  // namespace cgwarden
