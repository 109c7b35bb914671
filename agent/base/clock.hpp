// The time, and a clock that tests can set.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

namespace cgwarden {

[[nodiscard]] inline std::int64_t monotonic_ns() {
    return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}
[[nodiscard]] inline std::int64_t monotonic_ms() { return monotonic_ns() / 1'000'000; }
[[nodiscard]] inline std::int64_t unix_ms() {
    return std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}

/// Monotonic time, until it is set.
struct Clock {
    std::optional<std::int64_t> set_ns;

    [[nodiscard]] std::int64_t now_ns() const { return set_ns ? *set_ns : monotonic_ns(); }
    [[nodiscard]] std::int64_t now_ms() const { return now_ns() / 1'000'000; }
};

}  // namespace cgwarden
