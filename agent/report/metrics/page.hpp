// A page of metrics that holds each container's labels once, although forty of its lines repeat them.
#pragma once

#include <memory_resource>
#include <string>
#include <vector>

namespace cgwarden {

class Page {
public:
    /// Gives out the page piece by piece.
    class Reader {
    public:
        explicit Reader(const Page& page) : page_(page) {}

        /// Empty at the end. Valid until the next call.
        [[nodiscard]] std::string_view next();

    private:
        const Page& page_;
        std::size_t text_at_ = 0;
        std::size_t repeat_at_ = 0;
        std::string piece_;
    };

    explicit Page(std::string text = {}) : text_(std::move(text)) {}
    Page(const Page&) = delete;
    Page& operator=(const Page&) = delete;

    /// For appending to.
    [[nodiscard]] std::string& text() { return text_; }
    void reserve_lines(std::size_t lines);

    /// Returns a copy that lasts as long as the page.
    [[nodiscard]] std::string_view keep(std::string_view text);
    /// Appends some of what `keep` returned, without copying it.
    void repeat(std::string_view kept);

    [[nodiscard]] std::size_t size_bytes() const { return text_.size() + repeated_bytes_; }
    [[nodiscard]] std::size_t held_bytes() const {
        return text_.size() + kept_bytes_ + repeats_.size() * sizeof(Repeat);
    }

private:
    struct Repeat {
        std::size_t offset;
        std::string_view kept;
    };

    std::string text_;
    /// In blocks so large that malloc gives them back to the kernel.
    std::pmr::monotonic_buffer_resource kept_{std::size_t{256} * 1024};
    std::vector<Repeat> repeats_;
    std::size_t kept_bytes_ = 0;
    std::size_t repeated_bytes_ = 0;
};

}  // namespace cgwarden
