// One TOML table, read key by key, with errors that give the file, the line, the key and what is allowed.
#pragma once

#include "agent/base/units.hpp"
#include "policy/names.hpp"

#include <toml++/toml.h>

#include <functional>

namespace cgwarden {

struct Range {
    double lowest;
    double highest;
    bool open_below = false;  ///< The lowest itself is not allowed.
};

class Section {
public:
    using Read = std::function<void(Section&)>;
    using ReadNamed = std::function<void(const std::string& name, Section&)>;

    /// Parses `text` and hands its top table to `read`. `keys_seen` collects every key that was asked for.
    static void read_document(std::string_view text, const std::string& file, std::set<std::string>& keys_seen,
                              const Read& read);

    // Each is empty if the key is absent.
    [[nodiscard]] std::optional<bool> flag(const char* key);
    [[nodiscard]] std::optional<std::string> text(const char* key);
    [[nodiscard]] std::optional<std::string> path(const char* key);
    [[nodiscard]] std::optional<std::vector<std::string>> texts(const char* key);
    [[nodiscard]] policy::Labels pairs(const char* key);
    [[nodiscard]] policy::Count integer(const char* key, std::int64_t lowest, std::int64_t highest);
    [[nodiscard]] policy::Real number(const char* key, Range range);
    /// Also takes "95%" for 0.95.
    [[nodiscard]] policy::Real fraction(const char* key, Range range);
    [[nodiscard]] policy::Count size_bytes(const char* key);
    [[nodiscard]] policy::Count duration_ms(const char* key, std::int64_t shortest_ms, std::int64_t longest_ms);

    template <Named Enum>
    [[nodiscard]] std::optional<Enum> choice(const char* key) {
        const toml::node* node = find(key);
        if (node == nullptr) return {};
        const auto value = parse_name<Enum>(lowercase(trim(node->value_or(std::string_view()))));
        if (!value) reject(key, list_names<Enum>());
        return value;
    }

    void table(const char* key, const Read& read);
    void each_in_array(const char* key, const Read& read);
    /// In the order of the file.
    void each_named(const char* key, const ReadNamed& read);

    /// Happens by itself once a table has been read.
    void reject_unknown_keys() const;
    [[noreturn]] void reject(const char* key, const std::string& expected) const;
    [[noreturn]] void fail(const std::string& problem) const;
    /// "file:line"
    [[nodiscard]] std::string place() const;

private:
    Section(const toml::table& table, std::string name, const std::string& file, std::set<std::string>& keys_seen)
        : table_(table), name_(std::move(name)), file_(file), keys_seen_(keys_seen) {}

    const toml::node* find(const char* key);
    [[nodiscard]] std::string full_name(std::string_view key) const;
    void descend(const toml::node& node, const std::string& name, const Read& read);
    policy::Real checked(const char* key, policy::Real value, Range range, const char* hint) const;

    const toml::table& table_;
    std::string name_;
    const std::string& file_;
    std::set<std::string>& keys_seen_;
    std::vector<std::string_view> known_;
};

/// Keeps the default when the key was absent.
template <class Target, class Value>
void set_if(Target& target, const std::optional<Value>& value) {
    if (value) target = *value;
}

}  // namespace cgwarden
