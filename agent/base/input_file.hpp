// Reading a whole file that a user named.
#pragma once

#include <string>

namespace cgwarden {

/// Throws InputError if it cannot be read or is larger than `max_bytes`.
[[nodiscard]] std::string read_input_file(const std::string& path, std::size_t max_bytes);

}  // namespace cgwarden
