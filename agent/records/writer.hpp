// Values to JSON lines.
#pragma once

#include "agent/records/fields.hpp"
#include "agent/records/profile_texts.hpp"

#include <cstring>

namespace cgwarden {

void append_value(std::string& out, std::int64_t value);
void append_value(std::string& out, double value);
void append_value(std::string& out, bool value);
/// An empty string is null.
void append_value(std::string& out, const std::string& value);
void append_value(std::string& out, policy::WallTime value);
void append_value(std::string& out, const std::set<std::string>& values);
void append_value(std::string& out, const std::map<std::string, policy::QueueColumn>& columns);
void append_value(std::string& out, const std::vector<policy::DiskUse>& disks);

template <Named Enum>
void append_value(std::string& out, Enum value) {
    out.append(1, '"').append(name_of(value)).append(1, '"');
}

template <class Value>
void append_value(std::string& out, const std::optional<Value>& value) {
    if (value) {
        append_value(out, *value);
    } else {
        out += "null";
    }
}

/// Appends `,"name":value`, in one piece as far as the name goes.
template <std::size_t size>
void append_field(std::string& out, const char (&name)[size], const auto& value) {
    std::array<char, size + 3> key{',', '"'};
    std::memcpy(&key[2], name, size - 1);
    key[size + 1] = '"';
    key[size + 2] = ':';
    out.append(key.data(), key.size());
    append_value(out, value);
}

void append_fields(std::string& out, const auto& part) {
    describe(part, [&](const auto& name, const auto& value, auto&&...) { append_field(out, name, value); });
}

/// For parts that have been formatted before.
inline void append_fields(std::string& out, const std::string& formatted) { out += formatted; }

void append_record(std::string& out, std::string_view type, const auto&... parts) {
    out.append(R"({"type":")").append(type).append(1, '"');
    (append_fields(out, parts), ...);
    out += "}\n";
}

[[nodiscard]] std::string record_line(std::string_view type, const auto&... parts) {
    std::string line;
    append_record(line, type, parts...);
    return line;
}

[[nodiscard]] ActionRecord make_action_record(const policy::Action& action, const Stamp& stamp);
[[nodiscard]] inline std::string admission_record(const policy::Ruling& ruling, const Stamp& stamp) {
    return record_line("admission", stamp, ruling.demand, ruling);
}

/// Writes whole snapshots, formatting each container's profile only when it has changed.
class SnapshotWriter {
public:
    /// With `standings`, one for each container, the records also tell the victim order, and nothing is kept.
    void append(std::string& out, const Report& report, const std::vector<Standing>& standings = {});

private:
    ProfileTexts profiles_;
};

}  // namespace cgwarden
