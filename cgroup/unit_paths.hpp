// Which of systemd's units a cgroup path belongs to. Users' own units do not count, since users choose their names.
#pragma once

#include <optional>
#include <string>

namespace cgwarden::cgroup {

/// The name of the system unit whose cgroup this is, if it looks like one.
[[nodiscard]] std::optional<std::string> system_unit_of(std::string_view path);

/// The start of `path` that is the cgroup of a service or scope; empty if it lies in neither.
[[nodiscard]] std::string_view service_or_scope_in(std::string_view path);

/// The system unit that the cgroup is, or lies in.
[[nodiscard]] std::optional<std::string> enclosing_unit_of(std::string_view path);

/// systemd writes a dash in a unit name as \x2d, and other bytes likewise.
[[nodiscard]] std::string unescape_unit(std::string_view text);

}  // namespace cgwarden::cgroup
