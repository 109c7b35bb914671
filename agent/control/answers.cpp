#include "agent/control/answers.hpp"

#include "agent/control/explanation.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace cgwarden {
namespace {

enum class Fit { none, id_prefix, exact };

Fit fit_of(const policy::Profile& profile, const std::string& name) {
    const bool as_pod =
        !profile.pod.empty() && (name == profile.pod || name == profile.pod + "/" + profile.name ||
                                 name == fmt::format("{}/{}/{}", profile.pod_namespace, profile.pod, profile.name));
    if (as_pod || name == profile.name || name == profile.id || name == profile.cgroup || "/" + name == profile.cgroup)
        return Fit::exact;
    return name.size() >= 3 && profile.id.starts_with(name) ? Fit::id_prefix : Fit::none;
}

}  // namespace

Start describe_start(const Config& config, const cgroup::Mounts& mounts) {
    return {CGWARDEN_VERSION,
            record_format,
            config.mode,
            static_cast<std::int64_t>(mounts.version),
            config.policy.interval_ms,
            config.policy.preemption.memory,
            config.policy.preemption.cpu,
            config.policy.max_cpu_overruns};
}

std::vector<Standing> Answers::standings() const {
    const auto& containers = warden_.snapshot().containers;
    std::vector<Standing> standings(containers.size());
    std::int64_t rank = 0;
    for (const auto& candidate : policy::line_up_for_memory(warden_.snapshot(), warden_.history())) {
        standings[static_cast<std::size_t>(candidate.container - containers.data())] = {++rank, candidate.blame};
    }
    return standings;
}

std::string Answers::to(const Request& request, std::int64_t dropped_records) const {
    std::string out;
    const Stamp stamp = warden_.stamp();
    if (request.command == Command::explain) {
        append_explanation(out, request.name);
    } else if (request.command == Command::queues) {
        for (const auto& queue : policy::queue_statistics(warden_.snapshot(), config_.policy))
            append_record(out, "queue", stamp, queue);
    } else {
        NodeSummary summary = warden_.summary();
        summary.dropped_records = dropped_records;
        append_record(out, "start", stamp, describe_start(config_, mounts_));
        SnapshotWriter().append(out, stamp, warden_.snapshot(), config_.policy, summary, standings());
        for (const ActionRecord& record : casebook_.latest()) append_record(out, "action", record.stamp, record);
    }
    append_record(out, "reply", Reply{});
    return out;
}

void Answers::append_explanation(std::string& out, const std::string& name) const {
    const auto append_actions = [&](std::vector<ActionRecord> actions, const policy::Profile& profile) {
        for (ActionRecord& record : actions) {
            record.outcome = {profile.id, profile.name, profile.cgroup, record.outcome.applied, record.outcome.error};
            append_record(out, "action", record.stamp, record);
        }
    };
    const auto& containers = warden_.snapshot().containers;
    const auto closed = casebook_.closed();
    for (const Fit wanted : {Fit::exact, Fit::id_prefix}) {
        std::vector<std::size_t> slots;
        for (std::size_t slot = 0; slot < containers.size(); ++slot) {
            if (fit_of(*containers[slot].profile, name) == wanted) slots.push_back(slot);
        }
        if (slots.size() > 1) {
            throw InputError(fmt::format("\"{}\" fits {} containers, such as {} and {}; give the id or the cgroup",
                                         name, slots.size(), containers[slots[0]].profile->cgroup,
                                         containers[slots[1]].profile->cgroup));
        }
        const auto gone = std::ranges::find_if(
            closed, [&](const auto* one) { return fit_of(*one->container.profile, name) == wanted; });
        if (slots.size() == 1) {
            const policy::Container& container = containers[slots[0]];
            const Standing standing = standings()[slots[0]];
            append_record(out, "container", warden_.stamp(), *container.profile, container, standing,
                          explain(container, warden_.inventory().tracked(slots[0]).facts, config_, standing));
            // A restarted container's earlier life is often the very thing that is asked about.
            if (gone != closed.end() && (*gone)->container.profile->id == container.profile->id)
                append_actions((*gone)->actions, *container.profile);
            return append_actions(casebook_.actions_on(container.instance), *container.profile);
        }
        if (gone != closed.end()) {
            const Casebook::Closed& last = **gone;
            Explanation explanation = explain(last.container, last.facts, config_, {});
            explanation.victim_standing = "none: it has gone";
            append_record(out, "exit", last.stamp, *last.container.profile, last.container, last.exit, explanation);
            return append_actions(last.actions, *last.container.profile);
        }
    }
    throw InputError(fmt::format(
        "no container, running or lately gone, has the name or id \"{}\"; `cgwarden status` lists them", name));
}

}  // namespace cgwarden
