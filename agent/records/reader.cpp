#include "agent/records/reader.hpp"

#include "agent/base/errors.hpp"
#include "agent/base/units.hpp"

#include <fmt/format.h>
#include <boost/json/monotonic_resource.hpp>
#include <boost/json/parser.hpp>
#include <boost/json/serialize.hpp>

#include <algorithm>
#include <array>
#include <cmath>

namespace cgwarden {

namespace json = boost::json;

namespace {

std::string_view text_of(const json::value& value) {
    return value.is_string() ? std::string_view(value.get_string()) : "";
}

}  // namespace

struct RecordReader::Parsed {
    /// Fields are mostly asked for in the order in which they were written, so the one after the last hit comes first.
    const json::value* find(std::string_view name) {
        const json::object& members = *object;
        const auto* found = next != members.end() && next->key() == name ? next : members.find(name);
        if (found == members.end()) return nullptr;
        next = found + 1;
        return &found->value();
    }

    const json::value* find_value(std::string_view name) {
        const auto* value = find(name);
        return value == nullptr || value->is_null() ? nullptr : value;
    }

    /// Enough for any record of the agent's own, which then costs no allocation.
    std::array<unsigned char, std::size_t{16} * 1024> room;
    json::monotonic_resource memory{room.data(), room.size()};
    json::parser parser;
    std::optional<json::value> record;
    /// The record, or an object inside it.
    const json::object* object = nullptr;
    json::object::const_iterator next = nullptr;

    void enter(const json::object& members) {
        object = &members;
        next = members.begin();
    }
};

RecordReader::RecordReader(int figure_bits) : parsed_(new Parsed), figure_bits_(figure_bits) {}
RecordReader::~RecordReader() = default;

std::string RecordReader::parse(std::string_view line) {
    parsed_->parser.reset(&parsed_->memory);
    parsed_->record.reset();
    parsed_->memory.release();
    boost::system::error_code error;
    parsed_->parser.write(line, error);
    if (error) return error.message();
    if (!parsed_->record.emplace(parsed_->parser.release()).is_object()) return "not an object";
    parsed_->enter(parsed_->record->get_object());
    return {};
}

bool RecordReader::has(std::string_view name) { return parsed_->find(name) != nullptr; }

std::string RecordReader::text(const char* name) {
    std::string value;
    read_field(name, value);
    return value;
}

void RecordReader::reject(std::string_view name, const std::string& expected) {
    const auto* value = parsed_->find(name);
    throw InputError(fmt::format("{} is {}; expected {}", name,
                                 value == nullptr ? "missing" : json::serialize(*value).substr(0, 80), expected));
}

std::optional<std::string> RecordReader::word(std::string_view name) {
    const auto* found = parsed_->find_value(name);
    if (found == nullptr) return {};
    return lowercase(trim(text_of(*found)));
}

void RecordReader::read_field(std::string_view name, policy::Real& value) {
    const auto* found = parsed_->find_value(name);
    if (found == nullptr) return;
    if (found->is_number()) {
        value = found->to_number<double>();
    } else {
        const auto text = text_of(*found);
        value = name.ends_with("_bytes") ? policy::Real(parse_size_bytes(text)) : parse_decimal(text);
    }
    const auto largest_figure = static_cast<double>(std::int64_t{1} << figure_bits_);
    const bool may_be_negative = name == "priority" || name == "memory_headroom_bytes";
    if (value < (may_be_negative ? -largest_figure : 0) || value > largest_figure)
        reject(name, may_be_negative ? "a number" : fmt::format("a number from 0 to 2^{}", figure_bits_));
}

void RecordReader::read_field(std::string_view name, policy::Count& value) {
    policy::Real number;
    read_field(name, number);
    if (number) value = std::llround(*number);
}

void RecordReader::read_field(std::string_view name, bool& value) {
    const auto* found = parsed_->find_value(name);
    if (found == nullptr) return;
    if (!found->is_bool()) reject(name, "true or false");
    value = found->get_bool();
}

void RecordReader::read_field(std::string_view name, std::string& value) {
    const auto* found = parsed_->find_value(name);
    if (found == nullptr) return;
    if (!found->is_string() && !found->is_number()) reject(name, "text");
    if (found->is_double()) {
        value = fmt::format("{}", found->get_double());
    } else {
        value = found->is_string() ? std::string(text_of(*found)) : json::serialize(*found);
    }
}

void RecordReader::read_field(std::string_view name, policy::WallTime& value) {
    const auto* found = parsed_->find_value(name);
    if (found == nullptr) return;
    value.unix_ms = parse_rfc3339_ms(text_of(*found));
    if (!value.unix_ms) reject(name, "a time such as \"2027-01-31T12:00:00Z\"");
}

void RecordReader::read_field(std::string_view name, std::set<std::string>& values) {
    const auto* found = parsed_->find_value(name);
    if (found == nullptr) return;
    if (!found->is_array()) reject(name, "a list of names");
    for (const auto& item : found->get_array()) {
        if (!item.is_string()) reject(name, "a list of names");
        values.emplace(text_of(item));
    }
}

void RecordReader::read_field(std::string_view name, policy::Labels& labels) {
    const auto* found = parsed_->find_value(name);
    if (found == nullptr) return;
    if (!found->is_object()) reject(name, "an object of text values");
    for (const auto& pair : found->get_object()) {
        if (!pair.value().is_string()) reject(name, "an object of text values");
        labels.emplace(pair.key(), text_of(pair.value()));
    }
}

void RecordReader::read_field(std::string_view name, std::vector<policy::DiskUse>& disks) {
    const auto* found = parsed_->find_value(name);
    if (found == nullptr) return;
    if (!found->is_array() || !std::ranges::all_of(found->get_array(), &json::value::is_object))
        reject(name, "a list of objects");
    for (const auto& item : found->get_array()) {
        parsed_->enter(item.get_object());
        policy::DiskUse& use = disks.emplace_back(get<policy::DiskUse>());
        if (use.disk.empty()) use.disk = use.device;
        parsed_->enter(parsed_->record->get_object());
    }
}

policy::Container read_container(RecordReader& reader, policy::Profile& profile, Treatment& treatment) {
    policy::Container container;
    reader.read(profile);
    reader.read(container);
    reader.read(treatment);
    if (profile.id.empty()) reader.reject("id", "the container's id");
    if (!profile.memory_request_bytes && !reader.has("memory_request_bytes"))
        profile.memory_request_bytes = profile.memory_limit_bytes;
    if (treatment.share.vcores != treatment.share.cores_entitled) profile.declared_vcores = treatment.share.vcores;
    return container;
}

policy::Demand read_demand(RecordReader& reader) {
    constexpr std::int64_t max_count = 10'000;
    auto demand = reader.get<policy::Demand>();
    // Written by hand with no class, a queue's demand asks for fairness alone.
    if (!demand.queue.empty() && !reader.has("class")) demand.service_class = policy::Class::opportunistic;
    if (demand.count > max_count) reader.reject("count", fmt::format("at most {}", max_count));
    if (!reader.has("memory_bytes") || demand.memory_bytes > max_size_bytes || demand.total_bytes() > max_size_bytes)
        reader.reject("memory_bytes", "a size, at most 256 TiB for all containers together");
    if (std::abs(demand.priority) > max_priority)
        reader.reject("priority", fmt::format("at most {} either way", max_priority));
    for (const char* name : {"queue", "app", "user"}) {
        if (reader.text(name).size() > max_name_bytes)
            reader.reject(name, fmt::format("a name of at most {} bytes", max_name_bytes));
    }
    if (auto& parent = demand.cgroup_parent; !parent.empty()) {
        if (!parent.starts_with('/'))
            reader.reject("cgroup_parent", "a path from the cgroup root, such as \"/batch.slice\"");
        while (parent.size() > 1 && parent.ends_with('/')) parent.pop_back();
    }
    return demand;
}

}  // namespace cgwarden
