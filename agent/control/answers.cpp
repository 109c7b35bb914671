#include "agent/control/answers.hpp"

#include "agent/records/writer.hpp"
#include "policy/explanation.hpp"
#include "policy/pools.hpp"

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

/// The container that `explain` is about: a running one, or else one that has gone.
struct Subject {
    std::optional<std::size_t> slot;
    ActionLog::Gone details;
};

Subject find_subject(const std::string& name, const Warden& warden) {
    const auto& containers = warden.snapshot().containers;
    const auto all_gone = warden.action_log().gone();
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
            all_gone, [&](const auto* one) { return fit_of(*one->container.profile, name) == wanted; });
        if (slots.size() == 1) {
            const policy::Container& container = containers[slots[0]];
            auto actions = warden.action_log().actions_on(container.instance);
            // A restarted container's earlier life is often the very thing that is asked about.
            if (gone != all_gone.end() && (*gone)->container.profile->id == container.profile->id)
                actions.insert(actions.begin(), (*gone)->actions.begin(), (*gone)->actions.end());
            return {slots[0], {{container, warden.sampler().tracked(slots[0]).cgroup->facts}, {}, {}, actions}};
        }
        if (gone != all_gone.end()) return {{}, **gone};
    }
    throw InputError(fmt::format(
        "no container, running or lately gone, has the name or id \"{}\"; `cgwarden status` lists them", name));
}

std::string explain_weight(const policy::Profile& profile, const Facts& facts, const Choices& choices,
                           const policy::Share& share, const policy::Settings& settings) {
    if (!profile.cpu_weight) return "none: the CPU controller is not switched on for its cgroup";
    if (choices.shares.value == false) return "left alone: shares = false in the " + choices.shares.source;
    if (profile.cpu_weight_managed) return policy::explain_weight(profile, share, settings.shares);
    return fmt::format("left alone: {} chose it; a rule with shares = true would take it over",
                       runtime_sets_weight(facts.match) ? "its runtime" : "somebody");
}

std::string explanation_records(const Subject& subject, const Choices& choices, Report& report) {
    const ActionLog::Gone& details = subject.details;
    const policy::Container& container = details.container;
    const policy::Profile& profile = *container.profile;
    // One that has gone has no siblings left to be weighed against.
    if (!subject.slot) report.snapshot = {report.snapshot.node, {container}, {}, {}, {}};
    const Treatment treatment = report.treatments()[subject.slot.value_or(0)];
    const Standing standing = subject.slot ? report.standings()[*subject.slot] : Standing{};
    const policy::Settings& settings = report.engine.settings();
    const auto source = [](const auto& choice) { return choice.value ? choice.source : "default"; };
    const bool lacks_queue = choices.queue.value && !settings.queues.find_leaf(*choices.queue.value);
    const Explanation explanation{source(choices.service_class),
                                  source(choices.memory_request_bytes),
                                  source(choices.priority),
                                  source(choices.queue) + (lacks_queue ? "; there is no such leaf queue" : ""),
                                  source(choices.app),
                                  source(choices.user),
                                  explain_weight(profile, details.facts, choices, treatment.share, settings),
                                  subject.slot ? policy::explain_standing(container, standing) : "none: it has gone"};
    std::string out;
    if (subject.slot) {
        append_record(out, "container", report.stamp, profile, container, treatment, standing, explanation);
        const auto pools = report.pool_summaries();
        policy::for_each_pool(report.snapshot.pools, container.pool, [&](std::size_t pool) {
            append_record(out, "pool", report.stamp, report.snapshot.pools[pool], pools[pool]);
        });
    } else {
        append_record(out, "exit", details.stamp, profile, container, Treatment{details.state, treatment.share},
                      details.exit, explanation);
    }
    for (ActionRecord record : details.actions) {
        record.outcome = {profile.id, profile.name, profile.cgroup, record.outcome.applied, record.outcome.error};
        append_record(out, "action", record.stamp, record);
    }
    return out;
}

}  // namespace

std::function<std::string()> prepare_answer(const Request& request, const Warden& warden, const Config& config,
                                            std::int64_t dropped_records) {
    if (request.command == Command::explain) {
        const Subject subject = find_subject(request.name, warden);
        return [subject, choices = resolve_profile(subject.details.facts, config.rules).choices,
                report = warden.report()]() mutable {
            return explanation_records(subject, choices, report) + record_line("reply", Reply{});
        };
    }
    return [command = request.command, report = warden.report(dropped_records), latest = warden.action_log().latest()] {
        std::string out;
        if (command == Command::queues) {
            for (const auto& queue : report.queues()) append_record(out, "queue", report.stamp, queue);
        } else {
            append_record(out, "start", report.stamp, report.start);
            SnapshotWriter().append(out, report, report.standings());
            for (const ActionRecord& record : latest) append_record(out, "action", record.stamp, record);
        }
        append_record(out, "reply", Reply{});
        return out;
    };
}

}  // namespace cgwarden
