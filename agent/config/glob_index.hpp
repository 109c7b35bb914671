// Narrows thousands of globs down to the few that could match a text.
#pragma once

#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace cgwarden {

class GlobIndex {
public:
    /// Files the next entry, which needs all of these globs to match, under the rarest few bytes that they spell out.
    void add(const std::vector<std::string_view>& globs);

    /// The entries' numbers, in order.
    [[nodiscard]] std::vector<std::size_t> candidates(const std::vector<std::string_view>& texts) const;

private:
    std::unordered_map<std::uint32_t, std::vector<std::size_t>> by_piece_;
    std::vector<std::size_t> unfiled_;
    std::size_t entries_ = 0;
};

}  // namespace cgwarden
