// JSON lines to values.
#pragma once

#include "agent/records/fields.hpp"

namespace cgwarden {

/// Holds one parsed line. Absent fields keep their values, and unknown ones are passed over.
/// A field of the wrong kind throws InputError, naming the field; the caller knows the line.
class RecordReader {
public:
    /// The default takes any one figure of the kernel's, and leaves room to add up a node's worth of them.
    explicit RecordReader(int figure_bits = 50);
    ~RecordReader();

    /// Returns why the line is no JSON object, or nothing.
    [[nodiscard]] std::string parse(std::string_view line);

    [[nodiscard]] bool has(std::string_view name);
    [[nodiscard]] std::string text(const char* name);
    /// Trimmed and in lower case; an empty word if the value is not text.
    [[nodiscard]] std::optional<std::string> word(std::string_view name);

    void read(auto& part) {
        describe(part, [this](const auto& name, auto& value, auto&&...) { this->read_field(name, value); });
    }

    template <class Part>
    [[nodiscard]] Part get() {
        Part part;
        read(part);
        return part;
    }

    void read_field(std::string_view name, policy::Count& value);
    void read_field(std::string_view name, policy::Real& value);
    void read_field(std::string_view name, bool& value);
    void read_field(std::string_view name, std::string& value);
    void read_field(std::string_view name, policy::WallTime& value);
    void read_field(std::string_view name, std::set<std::string>& values);
    void read_field(std::string_view name, policy::Labels& labels);
    void read_field(std::string_view name, std::vector<policy::DiskUse>& disks);
    /// Derived from the config, so never needed from a record.
    void read_field(std::string_view, std::map<std::string, policy::QueueColumn>&) {}

    template <class Value>
    requires std::is_arithmetic_v<Value> || Named<Value>
    void read_field(std::string_view name, Value& value) {
        std::optional<Value> found;
        read_field(name, found);
        value = found.value_or(value);
    }

    template <Named Enum>
    void read_field(std::string_view name, std::optional<Enum>& value) {
        const auto spelling = word(name);
        if (spelling && !(value = parse_name<Enum>(*spelling))) reject(name, list_names<Enum>());
    }

    [[noreturn]] void reject(std::string_view name, const std::string& expected);

private:
    struct Parsed;
    std::unique_ptr<Parsed> parsed_;
    int figure_bits_;
};

/// Reads a `container` record, filling in what a hand-written one may leave out.
[[nodiscard]] policy::Container read_container(RecordReader& reader, policy::Profile& profile, Treatment& treatment);

/// Reads a `demand` record or an `admit` request, and checks its ranges.
[[nodiscard]] policy::Demand read_demand(RecordReader& reader);

}  // namespace cgwarden
