#include "agent/replay/what_if.hpp"

#include "agent/base/escape.hpp"
#include "agent/base/units.hpp"
#include "agent/records/writer.hpp"
#include "policy/load.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace cgwarden {
namespace {

using policy::Verb;

/// Keeps the memory constant however long the log is.
constexpr std::size_t most_names = 10'000;
constexpr std::size_t most_names_in_text = 20;

}  // namespace

std::array<WhatIf::Harm*, 2> WhatIf::harms_of(const policy::Profile& profile) {
    const auto& name = profile.name.empty() ? profile.id : profile.name;
    return {&total_, &by_name_[by_name_.size() < most_names || by_name_.contains(name) ? name : "(others)"]};
}

void WhatIf::add(const Stamp& stamp, const policy::Snapshot& snapshot, const policy::Plan& plan,
                 const policy::History& history) {
    const policy::Node& node = snapshot.node;
    if (snapshots_++ == 0) first_ = stamp.time;
    last_ = stamp.time;
    // A snapshot stands for the time since the one before it, unless the agent was away.
    const auto span_ms = node.trigger == policy::Trigger::resume
                             ? 0
                             : node.monotonic_ms - last_monotonic_ms_.value_or(node.monotonic_ms);
    last_monotonic_ms_ = node.monotonic_ms;
    const double cpu_used = plan.load.cores_used / node.cores;
    covered_ms_ += span_ms;
    over_memory_ms_ += policy::least_headroom_bytes(plan.load) < 0 ? span_ms : 0;
    over_cpu_ms_ += cpu_used > settings_.preemption.cpu ? span_ms : 0;
    peak_cpu_ = std::max(peak_cpu_, std::min(1.0, cpu_used));
    if (const policy::Gauge& memory = plan.load.memory[policy::node_gauge]; memory.used_bytes >= peak_memory_bytes_) {
        peak_memory_bytes_ = memory.used_bytes;
        capacity_at_peak_bytes_ = memory.capacity_bytes;
    }

    for (const auto& profile : std::exchange(paused_, {})) {
        for (Harm* harm : harms_of(*profile)) harm->paused_ms += span_ms;
    }
    for (const policy::Container& container : snapshot.containers) {
        if (history.pauses.contains(container.instance)) paused_.push_back(container.profile);
    }

    for (const policy::Action& action : plan.actions) {
        if (action.verb == Verb::pause) {
            for (Harm* harm : harms_of(*action.profile)) ++harm->pauses;
        }
        no_victim_ += action.verb == Verb::no_victim ? 1 : 0;
        if (action.verb != Verb::terminate && action.verb != Verb::throttle && action.verb != Verb::freeze) continue;
        const auto& victim = *std::ranges::find(snapshot.containers, action.instance, &policy::Container::instance);
        if (action.verb == Verb::terminate) ++ended_by_reason_[action.reason];
        for (Harm* harm : harms_of(*action.profile)) {
            ++(action.verb == Verb::terminate ? harm->ended : harm->held_back);
            if (action.verb != Verb::terminate) continue;
            harm->cpu_time_lost_ms += victim.usage.cpu_time_ms.value_or(0);
            harm->run_time_lost_ms += std::max<std::int64_t>(
                0, *stamp.time.unix_ms - action.profile->started.unix_ms.value_or(*stamp.time.unix_ms));
        }
    }
}

std::vector<std::pair<std::string, WhatIf::Harm>> WhatIf::worst_hit() const {
    std::vector<std::pair<std::string, Harm>> sorted(by_name_.begin(), by_name_.end());
    std::stable_sort(sorted.begin(), sorted.end(), [](const auto& one, const auto& other) {
        return std::tie(one.second.ended, one.second.cpu_time_lost_ms, one.second.paused_ms, one.second.held_back) >
               std::tie(other.second.ended, other.second.cpu_time_lost_ms, other.second.paused_ms,
                        other.second.held_back);
    });
    return sorted;
}

std::string WhatIf::as_text() const {
    std::string reasons;
    for (const auto& [reason, count] : ended_by_reason_)
        reasons += fmt::format("{}{} for {}", reasons.empty() ? " (" : ", ", count, name_of(reason));
    std::string text = fmt::format(
        "Replayed     {} snapshots, {} from {} to {}\n"
        "Preemptions  {} ended{}, {} throttled or frozen, {} with no victim to take\n"
        "Work lost    {} of CPU time, {} of running time\n"
        "Time paused  {}, in {} pause(s)\n"
        "Peak use     memory {} of {}, CPU {:.0f}%\n"
        "Time over    the memory threshold {}, the CPU threshold {}\n",
        snapshots_, format_duration(covered_ms_), format_rfc3339(first_.unix_ms.value_or(0)),
        format_rfc3339(last_.unix_ms.value_or(0)), total_.ended, reasons.empty() ? "" : reasons + ")", total_.held_back,
        no_victim_, format_duration(total_.cpu_time_lost_ms), format_duration(total_.run_time_lost_ms),
        format_duration(total_.paused_ms), total_.pauses, format_size(peak_memory_bytes_),
        format_size(capacity_at_peak_bytes_), peak_cpu_ * 100, format_duration(over_memory_ms_),
        format_duration(over_cpu_ms_));
    const auto victims = worst_hit();
    if (!victims.empty())
        text += fmt::format("\n{} {:>6} {:>10} {:>10} {:>10}\n", fit("VICTIM", 40), "ENDED", "HELD BACK", "CPU LOST",
                            "PAUSED");
    for (std::size_t index = 0; index < std::min(victims.size(), most_names_in_text); ++index) {
        const auto& [name, harm] = victims[index];
        text += fmt::format("{} {:>6} {:>10} {:>10} {:>10}\n", fit(name, 40), harm.ended, harm.held_back,
                            format_duration(harm.cpu_time_lost_ms), format_duration(harm.paused_ms));
    }
    if (victims.size() > most_names_in_text)
        text += fmt::format("and {} more; --json lists them all\n", victims.size() - most_names_in_text);
    return text;
}

std::string WhatIf::as_json(const std::vector<std::string>& notes) const {
    const auto append_harm = [](std::string& out, const Harm& harm) {
        append_field(out, "ended", harm.ended);
        append_field(out, "held_back", harm.held_back);
        append_field(out, "pauses", harm.pauses);
        append_field(out, "paused_ms", harm.paused_ms);
        append_field(out, "cpu_time_lost_ms", harm.cpu_time_lost_ms);
        append_field(out, "run_time_lost_ms", harm.run_time_lost_ms);
    };
    std::string fields;
    append_field(fields, "snapshots", snapshots_);
    append_field(fields, "from", first_);
    append_field(fields, "to", last_);
    append_harm(fields, total_);
    append_field(fields, "no_victim", no_victim_);
    append_field(fields, "peak_memory_bytes", peak_memory_bytes_);
    append_field(fields, "peak_cpu_used", peak_cpu_);
    append_field(fields, "over_memory_threshold_ms", over_memory_ms_);
    append_field(fields, "over_cpu_threshold_ms", over_cpu_ms_);
    append_field(fields, "notes", std::set(notes.begin(), notes.end()));
    fields += R"(,"victims":[)";
    for (const auto& [name, harm] : worst_hit()) {
        fields += fields.back() == '[' ? R"({"name":)" : R"(,{"name":)";
        append_value(fields, name);
        append_harm(fields, harm);
        fields += '}';
    }
    return record_line("summary", fields + "]");
}

}  // namespace cgwarden
