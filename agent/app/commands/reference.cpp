// Prints docs/reference.md from the tables that the program itself runs on.
#include "agent/app/commands/commands.hpp"
#include "agent/report/metrics/render.hpp"

#include <fmt/format.h>

namespace cgwarden {
namespace {

template <class... Parts>
std::string field_table(const char* heading, const char* introduction) {
    std::string text = fmt::format("\n## {}\n\n{}\n\n| Field | Meaning |\n|---|---|\n", heading, introduction);
    const auto add_row = [&](const char* name, const auto&, const char* help, auto...) {
        text += fmt::format("| `{}` | {} |\n", name, help);
    };
    std::apply([&](const auto&... parts) { (describe(parts, add_row), ...); }, std::tuple<Parts...>{});
    return text;
}

}  // namespace

int reference_command(const Arguments&) {
    std::string text =
        "# Fields and metrics\n\nPrinted by `cgwarden reference`. [Records and metrics](records.md) explains how they "
        "fit together.\n";
    text += field_table<Stamp>("Every record", "After `type`. Unknown or unlimited is `null`, never 0.");
    text += field_table<Start>("`start`", "At the start, and after each reload.");
    text += field_table<policy::Profile, policy::Container, Treatment>("`container`",
                                                                       "One for each container in a snapshot.");
    text += field_table<policy::DiskUse>("In `disks`", "One container's traffic on one block device.");
    text += field_table<BranchRecord>(
        "`branch`", "One for each cgroup above opportunistic containers that holds nothing but containers.");
    text += field_table<policy::Pool, PoolSummary>(
        "`pool`", "One for each cgroup that has a memory limit and holds several containers.");
    text += field_table<policy::Demand>("`demand`", "One for each caller who waits in `admit` or holds a lease.");
    text += field_table<policy::Ruling>(
        "`admission`",
        "The answer to a caller in `admit`: the fields of `demand`, where `granted` tells which way it went, and:");
    text += field_table<policy::QueueStatistics>("`queue`", "One for each queue, the root first.");
    text += field_table<policy::Node, NodeSummary>("`node`", "Closes a snapshot.");
    text += field_table<ActionRecord>(
        "`action`", "Follows the snapshot that it was decided on. Figures that do not apply are null.");
    text +=
        field_table<Exit>("`exit`", "The container's identity, settings and last usage, named as in `container`, and:");
    text += field_table<Standing, Explanation>(
        "In answers only", "`status --json` adds the first to each `container`, and `explain --json` all of them.");
    text += field_table<Reply>("`reply`", "What `admit --json` prints. It has no `time` or `seq`.");
    text += "\n## Metrics\n\n| Name | Type | Meaning |\n|---|---|---|\n";
    for (const MetricHelp& metric : list_metrics())
        text += fmt::format("| `{}` | {} | {} |\n", metric.name, metric.type, metric.help);
    print(text);
    return exit_done;
}

}  // namespace cgwarden
