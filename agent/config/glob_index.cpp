#include "agent/config/glob_index.hpp"

#include <algorithm>
#include <cstring>

namespace cgwarden {
namespace {

/// So few are quicker to try than to look up.
constexpr std::size_t most_unfiled = 8;

void for_each_piece(std::string_view text, const auto& visit) {
    std::uint32_t piece = 0;
    for (; text.size() >= sizeof piece; text.remove_prefix(1)) {
        std::memcpy(&piece, text.data(), sizeof piece);
        visit(piece, text.substr(0, sizeof piece));
    }
}

}  // namespace

void GlobIndex::add(const std::vector<std::string_view>& globs) {
    std::vector<std::size_t>* shortest = nullptr;
    for (const auto glob : globs) {
        for_each_piece(glob.substr(0, glob.find_first_of("[\\")), [&](std::uint32_t piece, std::string_view text) {
            if (entries_ < most_unfiled || text.find_first_of("*?") != std::string_view::npos) return;
            if (shortest == nullptr || (!shortest->empty() && by_piece_[piece].size() < shortest->size()))
                shortest = &by_piece_[piece];
        });
    }
    (shortest == nullptr ? unfiled_ : *shortest).push_back(entries_++);
}

std::vector<std::size_t> GlobIndex::candidates(const std::vector<std::string_view>& texts) const {
    std::vector<std::size_t> found = unfiled_;
    if (by_piece_.empty()) return found;
    for (const auto text : texts) {
        for_each_piece(text, [&](std::uint32_t piece, std::string_view) {
            if (const auto filed = by_piece_.find(piece); filed != by_piece_.end())
                found.insert(found.end(), filed->second.begin(), filed->second.end());
        });
    }
    std::sort(found.begin(), found.end());
    found.erase(std::unique(found.begin(), found.end()), found.end());
    return found;
}

}  // namespace cgwarden
