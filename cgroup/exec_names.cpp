#include "cgroup/exec_names.hpp"

#include "cgroup/unit_paths.hpp"

#include <fmt/format.h>

#include <vector>

namespace cgwarden::cgroup {
namespace {

/// A dot is escaped too, so that no value can pass for a unit's suffix.
std::string escape(std::string_view text) {
    std::string escaped;
    for (const char letter : text) {
        const auto byte = static_cast<unsigned char>(letter);
        const bool is_plain = (byte < 0x80 && std::isalnum(byte) != 0) || letter == '-' || letter == '_';
        escaped += is_plain ? std::string(1, letter) : fmt::format("\\x{:02x}", byte);
    }
    return escaped;
}

}  // namespace

std::string exec_group_name(const std::string& name, const std::string& tag,
                            const std::map<std::string, std::string>& labels) {
    std::string text = fmt::format("{}{}:{}", exec_prefix, escape(name), tag);
    for (const auto& [key, value] : labels) text += fmt::format(":{}:{}", key, escape(value));
    return text;
}

ExecName parse_exec_path(std::string_view path) {
    path.remove_prefix(path.rfind('/') + 1);
    path = path.substr(0, path.find('.'));
    std::vector<std::string> fields;
    for (std::size_t colon = 0; (colon = path.find(':')) != std::string_view::npos;) {
        path.remove_prefix(colon + 1);
        fields.push_back(unescape_unit(path.substr(0, path.find(':'))));
    }
    fields.resize(std::max<std::size_t>(2, fields.size()));
    ExecName parsed{fields[0], fields[1], {}};
    for (std::size_t key = 2; key + 1 < fields.size(); key += 2)
        parsed.labels["cgwarden." + fields[key]] = fields[key + 1];
    return parsed;
}

}  // namespace cgwarden::cgroup
