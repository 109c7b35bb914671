#include "agent/records/reader.hpp"

#include "agent/base/errors.hpp"
#include "agent/base/units.hpp"

#include <fmt/core.h>
#include <simdjson.h>

#include <cmath>

namespace cgwarden {

struct RecordReader::Parsed {
    using Member = std::pair<std::string_view, simdjson::dom::element>;

    /// Fields are mostly asked for in the order in which they were written, so the search starts after the last hit.
    const simdjson::dom::element* find(std::string_view name) {
        for (std::size_t tried = 0; tried < members.size(); ++tried) {
            if (next >= members.size()) next = 0;
            const Member& member = members[next++];
            if (member.first == name) return &member.second;
        }
        return nullptr;
    }

    const simdjson::dom::element* find_value(std::string_view name) {
        const auto* value = find(name);
        return value == nullptr || value->is_null() ? nullptr : value;
    }

    simdjson::dom::parser parser;
    std::string padded_line;
    std::vector<Member> members;
    std::size_t next = 0;
};

RecordReader::RecordReader(int figure_bits) : parsed_(std::make_unique<Parsed>()), figure_bits_(figure_bits) {}
RecordReader::~RecordReader() = default;

const char* RecordReader::parse(std::string_view line) {
    parsed_->members.clear();
    parsed_->next = 0;
    parsed_->padded_line.assign(line).append(simdjson::SIMDJSON_PADDING, ' ');
    simdjson::dom::object object;
    if (const auto error = parsed_->parser.parse(parsed_->padded_line.data(), line.size(), false).get(object))
        return simdjson::error_message(error);
    for (const auto member : object) parsed_->members.emplace_back(member.key, member.value);
    return nullptr;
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
                                 value == nullptr ? "missing" : simdjson::minify(*value).substr(0, 80), expected));
}

std::optional<std::string> RecordReader::word(std::string_view name) {
    const auto* found = parsed_->find_value(name);
    if (found == nullptr) return {};
    return found->is_string() ? lowercase(trim(found->get_string().value_unsafe())) : "";
}

void RecordReader::read_field(std::string_view name, policy::Real& value) {
    const auto* found = parsed_->find_value(name);
    if (found == nullptr) return;
    if (found->is_number()) {
        value = found->get_double().value_unsafe();
    } else {
        const auto text = found->is_string() ? found->get_string().value_unsafe() : "";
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
    if (found != nullptr && found->get(value) != simdjson::SUCCESS) reject(name, "true or false");
}

void RecordReader::read_field(std::string_view name, std::string& value) {
    const auto* found = parsed_->find_value(name);
    if (found == nullptr) return;
    if (!found->is_string() && !found->is_number()) reject(name, "text");
    value = found->is_string() ? std::string(found->get_string().value_unsafe()) : simdjson::minify(*found);
}

void RecordReader::read_field(std::string_view name, policy::WallTime& value) {
    const auto* found = parsed_->find_value(name);
    if (found == nullptr) return;
    value.unix_ms = parse_rfc3339_ms(found->is_string() ? found->get_string().value_unsafe() : "");
    if (!value.unix_ms) reject(name, "a time such as \"2027-01-31T12:00:00Z\"");
}

void RecordReader::read_field(std::string_view name, std::set<std::string>& values) {
    const auto* found = parsed_->find_value(name);
    if (found == nullptr) return;
    simdjson::dom::array items;
    if (found->get(items) != simdjson::SUCCESS) reject(name, "a list of names");
    for (const auto item : items) {
        if (!item.is_string()) reject(name, "a list of names");
        values.emplace(item.get_string().value_unsafe());
    }
}

void RecordReader::read_field(std::string_view name, policy::Labels& labels) {
    const auto* found = parsed_->find_value(name);
    if (found == nullptr) return;
    simdjson::dom::object pairs;
    if (found->get(pairs) != simdjson::SUCCESS) reject(name, "an object of text values");
    for (const auto pair : pairs) {
        if (!pair.value.is_string()) reject(name, "an object of text values");
        labels.emplace(pair.key, pair.value.get_string().value_unsafe());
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
