#include "agent/records/writer.hpp"

#include "agent/base/escape.hpp"
#include "agent/base/units.hpp"
#include "policy/ranks.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

namespace cgwarden {

void append_value(std::string& out, std::int64_t value) {
    const fmt::format_int digits(value);
    out.append(digits.data(), digits.size());
}

void append_value(std::string& out, double value) {
    if (value == 0) {
        out += '0';
        return;
    }
    if (!std::isfinite(value * 1e6)) {
        out += "null";
        return;
    }
    // Six decimals hide the noise of binary fractions; adding zero turns -0 into 0.
    std::array<char, 320> digits;
    out.append(
        digits.data(),
        std::to_chars(digits.begin(), digits.end(), std::rint(value * 1e6) / 1e6 + 0.0, std::chars_format::fixed).ptr);
}

void append_value(std::string& out, bool value) { out += value ? "true" : "false"; }

void append_value(std::string& out, const std::string& value) {
    if (value.empty()) {
        out += "null";
    } else {
        append_json_string(out, value);
    }
}

void append_value(std::string& out, policy::WallTime value) {
    append_value(out, value.unix_ms ? format_rfc3339(*value.unix_ms) : "");
}

void append_value(std::string& out, const std::set<std::string>& values) {
    out += '[';
    for (const std::string& value : values) {
        if (out.back() != '[') out += ',';
        append_json_string(out, value);
    }
    out += ']';
}

void append_value(std::string& out, const std::map<std::string, policy::QueueColumn>& columns) {
    out += '{';
    for (const auto& [label, column] : columns) {
        if (label.empty()) continue;
        if (out.back() != '{') out += ',';
        append_json_string(out, label);
        out += R"(:{"capacity":)";
        append_value(out, column.of_parent.capacity);
        append_field(out, "max_capacity", column.of_parent.maximum);
        append_field(out, "absolute_capacity", column.absolute.capacity);
        append_field(out, "absolute_max_capacity", column.absolute.maximum);
        out += '}';
    }
    out += '}';
}

void append_value(std::string& out, const std::vector<policy::DiskUse>& disks) {
    out += '[';
    for (const policy::DiskUse& use : disks) {
        if (out.back() != '[') out += ',';
        const auto start = out.size();
        append_fields(out, use);
        out[start] = '{';
        out += '}';
    }
    out += ']';
}

ActionRecord make_action_record(const policy::Action& action, const Stamp& stamp) {
    ActionRecord record{stamp, action, {{}, {}, action.cgroup, false, {}}};
    if (action.profile) record.outcome = {action.profile->id, action.profile->name, action.profile->cgroup, false, {}};
    return record;
}

void SnapshotWriter::append(std::string& out, const Report& report, const std::vector<Standing>& standings) {
    const policy::Snapshot& snapshot = report.snapshot;
    constexpr std::size_t usual_record_bytes = 1600;
    out.reserve(out.size() + (snapshot.listed_count() + 1) * usual_record_bytes);
    std::string stamp_fields;
    append_fields(stamp_fields, report.stamp);
    const auto treatments = report.treatments();

    const auto format = [](const policy::Profile& profile) {
        std::string fields;
        append_fields(fields, profile);
        return fields;
    };
    if (standings.empty()) profiles_.resize(snapshot.listed_count());
    for (std::size_t index = 0; index < snapshot.listed_count(); ++index) {
        const policy::Container& one = snapshot.listed(index);
        if (standings.empty()) {
            append_record(out, "container", stamp_fields, profiles_.at(index, one.profile, format), one,
                          treatments[index]);
        } else {
            append_record(out, "container", stamp_fields, *one.profile, one, treatments[index], standings[index]);
        }
    }
    const auto pools = report.pool_summaries();
    for (std::size_t index = 0; index < pools.size(); ++index)
        append_record(out, "pool", stamp_fields, snapshot.pools[index], pools[index]);
    for (const auto path : policy::closed_branches_above_batch(snapshot)) {
        append_record(out, "branch", stamp_fields,
                      BranchRecord{std::string(path), snapshot.branches.find(path)->second.cpu_weight_managed});
    }
    for (const policy::Demand& demand : report.demands) append_record(out, "demand", stamp_fields, demand);
    for (const auto& queue : report.queues()) append_record(out, "queue", stamp_fields, queue);
    append_record(out, "node", stamp_fields, snapshot.node, report.summary());
}

}  // namespace cgwarden
