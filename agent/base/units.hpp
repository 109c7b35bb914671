// Sizes, durations and times as people write them.
#pragma once

#include "policy/format_size.hpp"

#include <cstdint>
#include <optional>
#include <string>

namespace cgwarden {

inline constexpr std::int64_t max_size_bytes = std::int64_t{1} << 48;
inline constexpr std::int64_t max_priority = 1'000'000'000;
inline constexpr std::size_t max_name_bytes = 256;
inline constexpr const char* size_help = "a size such as \"512m\", \"8G\" or \"1.5 GiB\", up to 256 TiB";
inline constexpr const char* duration_help = "a duration with a unit, such as \"500ms\", \"10s\" or \"1m30s\"";

/// All suffixes are powers of 1024; a bare number is bytes.
[[nodiscard]] std::optional<std::int64_t> parse_size_bytes(std::string_view text);
/// For what a person asks for: never zero, and a bare number under 1 MiB is a size that has lost its unit.
[[nodiscard]] std::optional<std::int64_t> parse_amount_bytes(std::string_view text);
[[nodiscard]] std::optional<std::int64_t> parse_duration_ms(std::string_view text);
[[nodiscard]] std::optional<std::int64_t> parse_integer(std::string_view text);
[[nodiscard]] std::optional<double> parse_decimal(std::string_view text);
[[nodiscard]] std::optional<std::int64_t> parse_rfc3339_ms(std::string_view text);

[[nodiscard]] std::string format_duration(std::int64_t ms);
[[nodiscard]] std::string format_rfc3339(std::int64_t unix_ms);

[[nodiscard]] std::string_view trim(std::string_view text);
[[nodiscard]] std::string lowercase(std::string_view text);

}  // namespace cgwarden
