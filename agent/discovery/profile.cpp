#include "agent/discovery/profile.hpp"

#include "agent/base/units.hpp"
#include "cgroup/exec_names.hpp"
#include "cgroup/knobs.hpp"
#include "cgroup/unit_paths.hpp"

namespace cgwarden {
namespace {

using cgroup::Qos;
using cgroup::Runtime;
using policy::Certainty;
using policy::Class;

/// kubelet gives this to Guaranteed pods, and to node-critical ones whatever their class.
constexpr std::int64_t critical_oom_adjustment = -997;

policy::Count chosen_kernel_weight(const Facts& facts) {
    return facts.kernel_weight_before ? facts.kernel_weight_before : facts.limits.kernel_weight;
}

bool parent_limit_binds(const Facts& facts) {
    const auto own_bytes = facts.limits.memory_limit_bytes;
    return facts.parent_limit_bytes && (!own_bytes || facts.parent_limit_bytes < own_bytes);
}

void offer_kubernetes(const Facts& facts, Choices& choices) {
    const auto adjustment = facts.answer.identity ? facts.answer.identity->oom_score_adjustment : std::nullopt;
    if (facts.match.qos == Qos::besteffort) {
        if (adjustment == critical_oom_adjustment)
            choices.service_class.offer(Class::guaranteed, "its pod is node-critical");
        if (facts.match.in_static_pod) choices.service_class.offer(Class::guaranteed, "its pod is static");
        // The node cannot see priority classes, and this is where cluster-critical pods usually are.
        if (facts.answer.identity && facts.answer.identity->pod_namespace == "kube-system")
            choices.service_class.offer(Class::guaranteed, "its pod is in kube-system");
        choices.service_class.offer(Class::opportunistic, "its pod is BestEffort");
    }
    // kubelet writes 1000 - 1000 x request / host memory, the one trace that a Burstable request leaves on the node.
    if (facts.match.qos == Qos::burstable && adjustment > 2 && adjustment < 1000 && facts.host_memory_bytes) {
        const auto estimate_bytes = *facts.host_memory_bytes / 1000 * (1000 - *adjustment);
        choices.memory_request_bytes.offer(
            std::min(estimate_bytes, facts.limits.memory_limit_bytes.value_or(estimate_bytes)),
            "estimated from kubelet's oom_score_adj");
    }
}

void offer_yarn(const Facts& facts, Choices& choices) {
    const auto weight = chosen_kernel_weight(facts);
    if (weight == cgroup::to_kernel_weight(1, facts.version)) {
        choices.service_class.offer(Class::opportunistic, "YARN gave it the lowest CPU weight");
    } else if (weight) {
        choices.vcores.offer(
            static_cast<double>(*weight) / static_cast<double>(cgroup::default_kernel_weight(facts.version)),
            "YARN's CPU weight");
    }
}

LabelTrust trust_in(const Facts& facts) {
    // Below a unit, whoever that was delegated to chooses the names.
    const auto unit_path = cgroup::service_or_scope_in(facts.cgroup);
    const bool named_itself = facts.match.runtime == Runtime::exec && !unit_path.empty() && unit_path != facts.cgroup;
    return facts.match.rootless_user || named_itself ? LabelTrust::self_harm_only : LabelTrust::full;
}

/// Whoever can name the cgroup could make the same request with a limit, so that label needs no trust.
void offer_exec(const Facts& facts, policy::Profile& profile, Choices& choices) {
    profile.labels = cgroup::parse_exec_path(facts.cgroup).labels;
    choices.service_class.offer(Class::opportunistic, "cgwarden exec");
    if (const auto request = profile.labels.extract("cgwarden.memory-request"))
        choices.memory_request_bytes.offer(parse_amount_bytes(request.mapped()), "cgwarden exec --memory");
    // The lowest weight that it has is `exec`'s doing.
    profile.cpu_weight_managed = facts.limits.kernel_weight.has_value();
}

void offer_cgroup(const Facts& facts, Choices& choices) {
    // YARN's reservation is a fraction of the request, which is its limit.
    if (facts.match.runtime == Runtime::yarn) {
        offer_yarn(facts, choices);
    } else {
        choices.memory_request_bytes.offer(facts.limits.memory_reservation_bytes, "the cgroup's memory reservation");
    }
    offer_kubernetes(facts, choices);
    // The limits above a pod's container, like that of a parent which others come and go in, are nobody's request.
    if (parent_limit_binds(facts) && facts.match.qos == Qos::none && !facts.parent_was_shared)
        choices.memory_request_bytes.offer(facts.parent_limit_bytes, "the memory limit of a parent that holds only it");
    choices.memory_request_bytes.offer(facts.limits.memory_limit_bytes, "the cgroup's memory limit");
}

Certainty certainty_of(const Facts& facts, const Rules& rules, Class service_class) {
    const bool in_pod = facts.match.qos != Qos::none;
    // A pod's container that cannot be named may be a pause container, or part of the cluster itself.
    const bool is_nameless = in_pod && (!facts.answer.identity || facts.answer.identity->is_nameless());
    if (facts.answer.lookup == Lookup::found && !is_nameless) return Certainty::settled;
    const Fixed fixed = fixed_by_path(rules, facts.cgroup);
    const bool opportunistic = service_class == Class::opportunistic;
    if (facts.answer.lookup == Lookup::absent || facts.answer.lookup == Lookup::found) {
        // No label is coming, but a rule that would have protected it by name cannot be tried.
        const bool in_doubt = fixed.class_is_contested || (is_nameless && !fixed.service_class);
        return opportunistic && in_doubt ? Certainty::unanswered : Certainty::settled;
    }
    const bool decided = fixed.service_class && !fixed.shares_are_contested;
    if (facts.answer.lookup == Lookup::failed) {
        return decided && (opportunistic || fixed.memory_request) ? Certainty::settled : Certainty::unanswered;
    }
    return decided && fixed.memory_request && (fixed.priority || !opportunistic) && !in_pod ? Certainty::settled
                                                                                            : Certainty::pending;
}

}  // namespace

bool runtime_sets_weight(const cgroup::Match& match) {
    return match.qos != Qos::none || match.runtime == Runtime::yarn || match.runtime == Runtime::garden;
}

Resolved resolve_profile(const Facts& facts, const Rules& rules) {
    Resolved resolved;
    policy::Profile& profile = resolved.profile;
    profile.id = facts.id;
    profile.name = facts.match.name;
    profile.runtime = cgroup::name_of(facts.answer.made_by_docker ? Runtime::docker : facts.match.runtime);
    profile.cgroup = facts.cgroup;
    profile.qos = cgroup::name_of(facts.match.qos);
    profile.started.unix_ms = facts.process_started_unix_ms;
    profile.first_pid = facts.first_pid;
    profile.memory_limit_bytes = parent_limit_binds(facts) ? facts.parent_limit_bytes : facts.limits.memory_limit_bytes;
    profile.memory_low_chosen_bytes = facts.limits.memory_low_bytes;
    profile.cpu_weight_on_parent = facts.limits.weight_is_on_parent;
    profile.holds_agent = facts.holds_agent;
    if (const auto& identity = facts.answer.identity) {
        if (!identity->name.empty()) profile.name = identity->name;
        profile.image = identity->image;
        profile.pod = identity->pod;
        profile.pod_namespace = identity->pod_namespace;
        profile.labels = identity->labels;
        if (identity->started_unix_ms) profile.started.unix_ms = identity->started_unix_ms;
    }
    if (const auto weight = facts.limits.kernel_weight) {
        profile.cpu_weight = cgroup::from_kernel_weight(*weight, facts.version);
        profile.cpu_weight_managed = !runtime_sets_weight(facts.match) &&
                                     chosen_kernel_weight(facts) == cgroup::default_kernel_weight(facts.version);
    } else if (facts.can_get_weight) {
        profile.cpu_weight_managed = profile.cpu_controller_off = true;
    }
    profile.is_counted = facts.match.role != cgroup::Role::service;
    profile.cpu_weight_managed = profile.cpu_weight_managed && profile.is_counted;

    Choices by_exec;
    if (facts.match.runtime == Runtime::exec) offer_exec(facts, profile, by_exec);
    const auto trust = trust_in(facts);
    if (profile.is_counted) resolved.choices = choose_by_rules(rules.fitting(profile), trust);
    resolved.choices.offer(by_exec);
    resolved.choices.offer(choose_by_labels(profile.labels, trust, resolved.complaints));
    offer_cgroup(facts, resolved.choices);
    resolved.choices.apply_to(profile);
    profile.certainty = certainty_of(facts, rules, profile.service_class);
    return resolved;
}

}  // namespace cgwarden
