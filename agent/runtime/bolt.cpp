#include "agent/runtime/bolt.hpp"

#include "agent/runtime/identity.hpp"

#include <cstring>
#include <stdexcept>

namespace cgwarden {
namespace {

// A page is a 16-byte header and then 16-byte elements, whose offsets count from the element itself.
constexpr std::size_t header_bytes = 16;
constexpr std::size_t element_bytes = 16;
constexpr std::uint16_t branch_flag = 1;
constexpr std::uint32_t magic = 0xED0CDAED;
constexpr int max_tree_depth = 16;

template <class Number>
Number number_at(std::string_view bytes, std::size_t offset) {
    if (offset + sizeof(Number) > bytes.size()) throw std::runtime_error("the database is cut short");
    Number number{};
    std::memcpy(&number, bytes.data() + offset, sizeof number);
    return number;
}

struct Meta {
    std::uint64_t transaction = 0;
    std::uint64_t root_page = 0;
    std::uint32_t page_bytes = 0;
};

Meta meta_at(const ReadRange& read, std::uint64_t offset) {
    const std::string meta = read(offset + header_bytes, 56);
    if (number_at<std::uint32_t>(meta, 0) != magic) throw std::runtime_error("not a BoltDB file");
    return {number_at<std::uint64_t>(meta, 48), number_at<std::uint64_t>(meta, 16), number_at<std::uint32_t>(meta, 8)};
}

/// Transactions write the two meta pages in turn.
Meta newest_meta(const ReadRange& read) {
    const Meta first = meta_at(read, 0);
    const Meta second = meta_at(read, first.page_bytes);
    return first.transaction > second.transaction ? first : second;
}

std::string read_page(const ReadRange& read, const Meta& meta, std::uint64_t page) {
    const auto overflow_pages = number_at<std::uint32_t>(read(page * meta.page_bytes, header_bytes), 12);
    const auto size = (std::uint64_t{overflow_pages} + 1) * meta.page_bytes;
    if (size > max_runtime_reply_bytes) throw std::runtime_error("a database page is too large");
    return read(page * meta.page_bytes, size);
}

std::optional<std::string> find_in_tree(const ReadRange& read, const Meta& meta, std::string page,
                                        std::string_view wanted) {
    for (int depth = 0; depth < max_tree_depth; ++depth) {
        const std::string_view bytes = page;
        const bool is_branch = (number_at<std::uint16_t>(bytes, 8) & branch_flag) != 0;
        std::optional<std::uint64_t> child;
        for (std::size_t index = 0; index < number_at<std::uint16_t>(bytes, 10); ++index) {
            const auto element = header_bytes + index * element_bytes;
            const auto sizes = element + (is_branch ? 0 : 4);
            const auto key_offset = element + number_at<std::uint32_t>(bytes, sizes);
            const auto key = bytes.substr(key_offset, number_at<std::uint32_t>(bytes, sizes + 4));
            if (is_branch && key <= wanted) child = number_at<std::uint64_t>(bytes, element + 8);
            if (!is_branch && key == wanted)
                return std::string(
                    bytes.substr(key_offset + key.size(), number_at<std::uint32_t>(bytes, element + 12)));
        }
        if (!child) return {};
        page = read_page(read, meta, *child);
    }
    throw std::runtime_error("the database's tree has a loop");
}

}  // namespace

std::optional<std::string> bolt_lookup(const ReadRange& read, const std::vector<std::string>& path) {
    const Meta meta = newest_meta(read);
    auto value = find_in_tree(read, meta, read_page(read, meta, meta.root_page), path.at(0));
    for (std::size_t level = 1; value && level < path.size(); ++level) {
        // A bucket's value names its root page; a small bucket has none, and holds the page itself.
        const auto root_page = number_at<std::uint64_t>(*value, 0);
        value = find_in_tree(
            read, meta, root_page == 0 ? value->substr(header_bytes) : read_page(read, meta, root_page), path[level]);
    }
    // Pages are copied on write, so these were intact unless a later transaction has set them free.
    if (newest_meta(read).transaction != meta.transaction)
        throw std::runtime_error("the database changed while it was read");
    return value;
}

}  // namespace cgwarden
