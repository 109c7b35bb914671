// Lines, words and numbers, for the parsers of the kernel's files.
#pragma once

#include "cgroup/file.hpp"

#include <algorithm>
#include <charconv>

namespace cgwarden::cgroup {

/// 1 PiB: no real size or count of a keyed file comes near it, and sums of many cannot overflow.
inline constexpr std::int64_t absurd = std::int64_t{1} << 50;

template <class Visit>
void for_each_line(Text text, Visit visit) {
    if (!text) return;
    for (std::size_t start = 0, end = 0; (end = text->find('\n', start)) != std::string_view::npos; start = end + 1) {
        visit(text->substr(start, end - start));
    }
}

inline std::string_view take_word(std::string_view& line) {
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    const auto word = line.substr(0, line.find(' '));
    line.remove_prefix(word.size());
    return word;
}

inline Count to_count(std::string_view word) {
    std::int64_t value = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    return error == std::errc{} && end == word.data() + word.size() && value >= 0 ? Count(value) : Count{};
}

inline Count to_size(std::string_view word) {
    const auto value = to_count(word);
    return value < absurd ? value : Count{};
}

}  // namespace cgwarden::cgroup
