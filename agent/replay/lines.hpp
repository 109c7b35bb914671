// Reads a file of any size line by line, in constant memory, with progress on a terminal.
#pragma once

#include <functional>
#include <string>

namespace cgwarden {

inline constexpr std::size_t max_line_bytes = std::size_t{1} << 20;

/// `-` is standard input. Throws InputError if it cannot be read, or a line is past the limit.
void for_each_line(const std::string& path,
                   const std::function<void(std::string_view line, std::size_t number)>& visit);

}  // namespace cgwarden
