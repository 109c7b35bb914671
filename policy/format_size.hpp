// Sizes as people read them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace cgwarden {

/// "1.5 GiB", or "-" for nothing.
[[nodiscard]] std::string format_size(std::optional<std::int64_t> bytes);

}  // namespace cgwarden
