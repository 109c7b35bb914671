#include "agent/enforce/carry_out.hpp"

#include "policy/shares.hpp"
#include "policy/victims.hpp"

#include <fmt/format.h>

namespace cgwarden {
namespace {

using cgroup::Knob;
using policy::Verb;

using Groups = std::vector<cgroup::Address>;

Groups weighted_groups(const policy::Profile& profile, const cgroup::Reader& container) {
    return profile.cpu_weight_on_parent ? Groups{*container.own_parent()} : container.groups();
}

Groups with_own_parent(const cgroup::Reader& container) {
    Groups groups = container.groups();
    if (const auto parent = container.own_parent()) groups.push_back(*parent);
    return groups;
}

void limit_disk(const policy::Action& action, const cgroup::Address& group, Changes& changes, const Done& done) {
    const dev_t device = cgroup::parse_device(action.device);
    changes.limit_disk(
        group, {Knob::read_limit, device}, action.disk_read_limit_bytes_per_s,
        [&changes, group, device, done, rate = action.disk_write_limit_bytes_per_s](const std::string& error) {
            if (!error.empty()) return done(error);
            changes.limit_disk(group, {Knob::write_limit, device}, rate, done);
        });
}

void adjust_one(const policy::Action& action, const cgroup::Address& group, Changes& changes, const Done& done) {
    if (action.reason == policy::Reason::disk) return limit_disk(action, group, changes, done);
    if (action.verb == Verb::set_weight) {
        return action.profile->service_class == policy::Class::opportunistic
                   ? changes.yield_cpu(group, Knob::weight, done)
                   : changes.set_weight(group, *action.cpu_weight_target, done);
    }
    if (action.verb == Verb::trim) return changes.trim(group, *action.memory_gain_bytes, done);
    if (action.verb == Verb::freeze) return changes.freeze(group, done);
    if (action.verb == Verb::page_out) return changes.page_out(group, *action.memory_gain_bytes, done);
    if (action.verb == Verb::pause) {
        return changes.freeze(group, [&](const std::string& error) {
            if (error.empty()) changes.undo(group, Knob::quota);
            done(error);
        });
    }
    // The thaw comes first, so that the outcome covers it too.
    changes.thaw(group, [&changes, group, done, cores = action.cpu_limit_cores](const std::string& error) {
        if (!error.empty()) return done(error);
        if (cores) return changes.throttle(group, *cores, done);
        changes.undo(group, Knob::quota, done);
    });
}

}  // namespace

cgroup::Signalled send_signal(Verb verb, const cgroup::Reader& container, Changes& changes) {
    cgroup::Signalled all;
    for (const cgroup::Address& group : container.groups()) {
        const auto note_freeze = [&](bool begins) { changes.note_freeze(group, begins); };
        const auto one = verb == Verb::terminate ? cgroup::terminate_members(group, container.runtime())
                                                 : cgroup::kill_members(group, container.runtime(), note_freeze);
        if (one.error) all.error = one.error;
        all.pids.insert(all.pids.end(), one.pids.begin(), one.pids.end());
    }
    return all;
}

void see_victim_out(const policy::Action& action, const cgroup::Reader& container, Changes& changes) {
    lift_holds(container, changes);
    for (const cgroup::Address& group : container.groups()) changes.release_memory(group);
    for (const cgroup::Address& group : weighted_groups(*action.profile, container)) {
        if (action.cpu_weight_target) changes.set_exit_weight(group, *action.cpu_weight_target);
    }
    const auto name = policy::name_or_short_id(action.profile->name, action.profile->id);
    changes.tell_unit(container.address(),
                      fmt::format("{} {}, which is opportunistic: {}",
                                  action.verb == Verb::kill ? "killed" : "preempted", name, action.why));
}

void adjust(const policy::Action& action, const cgroup::Reader& container, Changes& changes, const Done& done) {
    const Groups groups =
        action.verb == Verb::set_weight ? weighted_groups(*action.profile, container) : container.groups();
    // The first is the container proper, and answers for the rest.
    const Done unheard = [](const std::string&) {};
    for (const cgroup::Address& group : groups)
        adjust_one(action, group, changes, &group == groups.data() ? done : unheard);
}

void follow_profile(const policy::Profile& profile, bool is_ending, const cgroup::Reader& container, Changes& changes) {
    const Groups groups = with_own_parent(container);
    for (const cgroup::Address& group : groups) changes.reconcile(group);
    if (profile.certainty != policy::Certainty::settled || is_ending) return;
    for (const cgroup::Address& group : groups) {
        const bool is_parent = container.own_parent() && &group == &groups.back();
        if (!policy::has_weight_target(profile) || is_parent != profile.cpu_weight_on_parent)
            changes.undo(group, Knob::weight);
        if (policy::is_preemptable(profile) && is_parent == profile.cpu_weight_on_parent) {
            changes.yield_disks(group, Knob::io_weight);
        } else {
            changes.undo(group, Knob::io_weight);
        }
        if (is_parent) continue;
        if (policy::is_preemptable(profile)) {
            changes.raise_oom_score(group);
        } else {
            changes.undo(group, Knob::oom_score);
        }
    }
    if (cgroup::is_plain(container.runtime())) changes.switch_accounting_on(container.address());
}

bool is_still_held(bool frozen, const cgroup::Reader& container, Changes& changes) {
    // Not every kernel announces a thaw.
    if (frozen) changes.reconcile(container.address());
    return changes.has_changed(container.address(), frozen ? Knob::freeze : Knob::quota);
}

void lift_holds(const cgroup::Reader& container, Changes& changes) {
    for (const cgroup::Address& group : container.groups()) changes.undo_all_on(group, Term::hold);
}

void undo_all_on(const cgroup::Reader& container, Changes& changes) {
    for (const cgroup::Address& group : with_own_parent(container)) changes.undo_all_on(group);
}

}  // namespace cgwarden
