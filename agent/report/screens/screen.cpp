#include "agent/report/screens/screen.hpp"

#include "agent/base/escape.hpp"
#include "agent/base/units.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace cgwarden {

std::string as_plain_text(const Lines& lines) {
    std::string text;
    for (const Line& line : lines) {
        for (const Span& span : line) text += span.text;
        while (text.ends_with(' ')) text.pop_back();
        text += '\n';
    }
    return text;
}

Span bar(policy::Real part, std::size_t cells, policy::Real mark) {
    if (!part) return {std::string(cells, ' ')};
    const auto cell_of = [&](double fraction) {
        return static_cast<std::size_t>(std::lround(std::clamp(fraction, 0.0, 1.0) * static_cast<double>(cells)));
    };
    const bool overflows = *part > 1.005;
    std::string text;
    for (std::size_t cell = 0; cell < cells; ++cell) {
        if (mark && cell == std::min(cell_of(*mark), cells - 1)) {
            text += "|";
        } else if (overflows && cell + 1 == cells) {
            text += "+";
        } else {
            text += cell < cell_of(*part) ? "█" : "·";
        }
    }
    if (mark && *part > *mark) return {text, Tone::danger};
    return {text, overflows ? Tone::warning : Tone::good};
}

std::string describe_action(const ActionRecord& record) {
    const policy::Action& action = record.action;
    std::string text = fmt::format(
        "{} {}{}", format_rfc3339(record.stamp.time.unix_ms.value_or(0)).substr(11, 8),
        record.outcome.applied || action.verb == policy::Verb::no_victim || !record.outcome.error.empty() ? ""
                                                                                                          : "would ",
        name_of(action.verb));
    if (!record.outcome.id.empty()) text += " " + policy::name_or_short_id(record.outcome.name, record.outcome.id);
    if (record.outcome.id.empty() && !record.outcome.cgroup.empty()) text += " " + record.outcome.cgroup;
    if (action.disk_read_limit_bytes_per_s)
        text += fmt::format(" to {}/s", format_size(action.disk_read_limit_bytes_per_s));
    if (action.verb == policy::Verb::set_weight && action.cpu_weight_target)
        text += fmt::format(" to {}", *action.cpu_weight_target);
    if (action.cpu_limit_cores > 0) text += fmt::format(" to {:g} cores", *action.cpu_limit_cores);
    if (!record.outcome.error.empty()) text += " FAILED (" + record.outcome.error + ")";
    return text + ": " + action.why;
}

Lines lay_out_queues(const View& view, std::size_t columns) {
    const std::size_t name_columns = std::clamp<std::size_t>(columns, 80, 110) - 65;
    constexpr std::size_t bar_cells = 10;
    Lines lines{{{fmt::format("{} {:>6} {:>6} {:>9} {:>9} {:<10} {:>4} {:>4} {:>9}", fit("QUEUE", name_columns),
                              "NODE%", "MAX%", "GUARANTEE", "USED", "", "USE%", "APPS", "PENDING"),
                  Tone::heading}}};
    for (const policy::QueueStatistics& queue : view.queues) {
        const auto depth = static_cast<std::size_t>(std::ranges::count(queue.path, '.'));
        lines.push_back(
            {{fmt::format(
                 "{} {:>6.4g} {:>6.4g} {:>9} {:>9} ", fit(std::string(2 * depth, ' ') + queue.name, name_columns),
                 std::round(queue.absolute_capacity * 100) / 100, std::round(queue.absolute_max_capacity * 100) / 100,
                 format_size(queue.guarantee_bytes), format_size(queue.used_bytes))},
             bar(queue.used_capacity / 100, bar_cells),
             {fmt::format(" {:>4.0f} {:>4} {:>9}", std::min(queue.used_capacity, 9999.0), queue.applications,
                          queue.pending_bytes > 0 ? format_size(queue.pending_bytes) : "-")}});
    }
    return lines;
}

std::string lay_out_explanation(const View& view) {
    const auto& [profile, container, treatment, standing] = view.containers.at(0);
    const Explanation& why = view.explanation;
    const auto or_dash = [](const std::string& text) { return text.empty() ? "-" : text; };
    const auto number = [](const auto& value) {
        return value ? fmt::format("{:.4g}", static_cast<double>(*value)) : "-";
    };
    std::string text;
    const auto row = [&](const char* name, const std::string& value) {
        text += fmt::format("{:<15} {}\n", name, printable(value));
    };
    const auto setting = [&](const char* name, const std::string& value, const std::string& source) {
        row(name, fit(or_dash(value), std::max<std::size_t>(14, printable(value).size())) + " (" + source + ")");
    };

    row("container", view.containers[0].title());
    row("id", profile.id);
    row("runtime", profile.runtime + (profile.image.empty() ? "" : ", image " + profile.image));
    row("cgroup", profile.cgroup);
    if (profile.started.unix_ms) row("started", format_rfc3339(*profile.started.unix_ms));
    if (view.exit) {
        row("state", fmt::format("gone since {}{}", format_rfc3339(view.exit_time.unix_ms.value_or(0)),
                                 view.exit->ended_by.empty() ? "" : ", ended by the " + view.exit->ended_by));
    } else {
        row("state", std::string(name_of(treatment.state)));
    }
    if (!profile.is_counted)
        row("counted", fmt::format("no; a rule with unit = '{}' would make it count toward the node", profile.name));
    row("use",
        fmt::format("{} unreclaimable, limit {}; CPU {}%", format_size(container.usage.memory_unreclaimable_bytes),
                    format_size(profile.memory_limit_bytes), number(container.usage.cpu_percent)));
    const policy::Contention& contention = container.contention;
    row("stalls", fmt::format("CPU {}%, memory {}%, disk {}% of the time", number(contention.cpu_stall_percent),
                              number(contention.memory_stall_percent), number(contention.io_stall_percent)));
    row("cache",
        fmt::format("{}, of which {} counts as in use; {} read again after reclaim; {} swapped out",
                    format_size(container.usage.memory_cache_bytes), format_size(treatment.memory_cache_in_use_bytes),
                    format_size(container.usage.memory_refault_bytes), format_size(container.usage.memory_swap_bytes)));
    if (const auto low_bytes = std::max(treatment.memory_low_target_bytes, profile.memory_low_chosen_bytes))
        row("memory.low", format_size(low_bytes) +
                              (profile.memory_low_chosen_bytes ? ", as somebody chose" : ", as the agent wants"));
    for (const policy::DiskUse& use : contention.disks) {
        row("disk",
            fmt::format("{} on {}: reads {}/s, writes {}/s, {} operations a second", use.device, use.disk,
                        format_size(use.read_bytes_per_s), format_size(use.write_bytes_per_s), use.operations_per_s));
    }
    for (const auto& [pool, summary] : view.pools) {
        row("pool", fmt::format("{}: {} of {}, headroom {}", pool.cgroup, format_size(summary.memory_used_bytes),
                                format_size(pool.memory_capacity_bytes), format_size(summary.memory_headroom_bytes)));
    }
    text += '\n';
    setting("class", std::string(name_of(profile.service_class)), why.class_source);
    setting("memory request", format_size(profile.memory_request_bytes), why.memory_request_source);
    setting("priority", std::to_string(profile.priority), why.priority_source);
    setting("queue", profile.queue, why.queue_source);
    setting("app", profile.app, why.app_source);
    setting("user", profile.user, why.user_source);
    text += '\n';
    row("weight", why.weight_arithmetic);
    row("weight now",
        fmt::format("{}{}, which assures {} cores when everything is busy",
                    profile.cpu_weight ? std::to_string(*profile.cpu_weight) : "-",
                    profile.cpu_weight_on_parent ? " on its parent" : "", number(treatment.share.cores_guaranteed)));
    row("victim order", why.victim_standing);
    if (treatment.paused_ms > 0) row("paused", format_duration(treatment.paused_ms) + " in all");
    text += view.actions.empty() ? "\nNo action has been taken on it.\n" : "\nActions (UTC):\n";
    for (const ActionRecord& record : view.actions) text += "  " + printable(describe_action(record)) + "\n";
    return text;
}

}  // namespace cgwarden
