// How each enumeration is spelled in configs, labels and records.
#pragma once

#include "policy/history.hpp"
#include "policy/settings.hpp"

#include <array>

namespace cgwarden {

enum class Mode { observe, enforce };
enum class OutputFormat { json, yarn };

// The names are in the order of the enumerators.
constexpr auto names_of(Mode) { return std::array{"observe", "enforce"}; }
constexpr auto names_of(OutputFormat) { return std::array{"json", "yarn"}; }
constexpr auto names_of(policy::Class) { return std::array{"guaranteed", "opportunistic"}; }
constexpr auto names_of(policy::State) {
    return std::array{"running", "throttled", "frozen", "paused", "terminating", "killed"};
}
constexpr auto names_of(policy::Certainty) { return std::array{"settled", "pending", "unanswered"}; }
constexpr auto names_of(policy::Trigger) { return std::array{"sample", "resume", "watch", "admission"}; }
constexpr auto names_of(policy::CpuAction) { return std::array{"throttle", "freeze", "kill"}; }
constexpr auto names_of(policy::MemoryAction) { return std::array{"pause", "kill"}; }
constexpr auto names_of(policy::QueueOrder) { return std::array{"userlimit_first", "priority_first"}; }
constexpr auto names_of(policy::Reason) {
    return std::array{"shares", "memory", "cpu", "queue", "intra_queue", "disk"};
}
constexpr auto names_of(policy::Verb) {
    return std::array{"set_weight", "warn",      "terminate", "kill", "throttle", "freeze",
                      "release",    "no_victim", "rank",      "trim", "pause",    "page_out"};
}

template <class Enum>
concept Named = requires(Enum value) {
    names_of(value);
};

template <Named Enum>
[[nodiscard]] std::string_view name_of(Enum value) {
    return names_of(value).at(static_cast<std::size_t>(value));
}

template <Named Enum>
[[nodiscard]] std::optional<Enum> parse_name(std::string_view text) {
    const auto names = names_of(Enum{});
    for (std::size_t index = 0; index < names.size(); ++index) {
        if (text == names[index]) return static_cast<Enum>(index);
    }
    return {};
}

/// `"a", "b" or "c"`
template <Named Enum>
[[nodiscard]] std::string list_names() {
    const auto names = names_of(Enum{});
    std::string list;
    for (std::size_t index = 0; index < names.size(); ++index) {
        if (index > 0) list += index + 1 == names.size() ? " or " : ", ";
        list.append("\"").append(names[index]).append("\"");
    }
    return list;
}

}  // namespace cgwarden
