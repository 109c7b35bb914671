#include "cgroup/unit_paths.hpp"

#include <charconv>

namespace cgwarden::cgroup {
namespace {

/// The start of `path` up to its innermost unit. Units sit in slices only: anything below another has been delegated.
std::string_view unit_path_in(std::string_view path) {
    std::string_view found;
    for (std::size_t end = 0; end < path.size() && (found.empty() || found.ends_with(".slice"));) {
        end = std::min(path.find('/', end + 1), path.size());
        const auto start = path.substr(0, end);
        if (!start.ends_with(".slice") && !start.ends_with(".scope") && !start.ends_with(".service")) break;
        found = start;
    }
    return found;
}

}  // namespace

std::string unescape_unit(std::string_view text) {
    std::string plain;
    while (!text.empty()) {
        unsigned char byte = 0;
        const bool escaped = text.size() >= 4 && text.starts_with("\\x") &&
                             std::from_chars(&text[2], text.data() + 4, byte, 16).ptr == text.data() + 4;
        plain += escaped ? static_cast<char>(byte) : text[0];
        text.remove_prefix(escaped ? 4 : 1);
    }
    return plain;
}

std::optional<std::string> system_unit_of(std::string_view path) {
    return unit_path_in(path) == path ? enclosing_unit_of(path) : std::nullopt;
}

std::string_view service_or_scope_in(std::string_view path) {
    const auto unit_path = unit_path_in(path);
    return unit_path.ends_with(".slice") ? "" : unit_path;
}

std::optional<std::string> enclosing_unit_of(std::string_view path) {
    const auto unit_path = unit_path_in(path);
    if (unit_path.empty()) return {};
    return std::string(unit_path.substr(unit_path.rfind('/') + 1));
}

}  // namespace cgwarden::cgroup
