#include "agent/report/metrics/page.hpp"

namespace cgwarden {

std::string_view Page::Reader::next() {
    constexpr std::size_t piece_bytes = std::size_t{128} * 1024;
    piece_.clear();
    for (; piece_.size() < piece_bytes && repeat_at_ < page_.repeats_.size(); ++repeat_at_) {
        const Repeat& repeat = page_.repeats_[repeat_at_];
        piece_.append(page_.text_, text_at_, repeat.offset - text_at_).append(repeat.kept);
        text_at_ = repeat.offset;
    }
    if (!piece_.empty()) return piece_;
    const auto rest = std::string_view(page_.text_).substr(text_at_, piece_bytes);
    text_at_ += rest.size();
    return rest;
}

void Page::reserve_lines(std::size_t lines) {
    constexpr std::size_t usual_line_bytes = 64;
    text_.reserve(lines * usual_line_bytes);
    repeats_.reserve(lines);
}

std::string_view Page::keep(std::string_view text) {
    kept_bytes_ += text.size();
    auto* copy = static_cast<char*>(kept_.allocate(text.size(), 1));
    return {copy, text.copy(copy, text.size())};
}

void Page::repeat(std::string_view kept) {
    repeats_.push_back({text_.size(), kept});
    repeated_bytes_ += kept.size();
}

}  // namespace cgwarden
