#include "agent/enforce/carry_out.hpp"

#include <fmt/core.h>

namespace cgwarden {
namespace {

using cgroup::Knob;
using policy::Verb;

void adjust_one(const policy::Action& action, const cgroup::Address& home, Changes& changes, const Done& done) {
    if (action.verb == Verb::set_weight) return changes.set_weight(home, *action.cpu_weight_target, done);
    if (action.verb == Verb::freeze) return changes.freeze(home, done);
    // The thaw comes first, so that the outcome covers it too.
    changes.undo(home, Knob::freeze, [&changes, home, done, cores = action.cpu_limit_cores](const std::string& error) {
        if (!error.empty()) return done(error);
        if (cores) return changes.throttle(home, *cores, done);
        changes.undo(home, Knob::quota, done);
    });
}

}  // namespace

cgroup::Signalled send_signal(Verb verb, const cgroup::Reader& container, Changes& changes) {
    cgroup::Signalled all;
    for (const cgroup::Address& home : container.homes()) {
        const auto note_freeze = [&](bool begins) { changes.note_freeze(home, begins); };
        const auto one = verb == Verb::terminate ? cgroup::terminate_members(home, container.runtime())
                                                 : cgroup::kill_members(home, container.runtime(), note_freeze);
        if (one.error) all.error = one.error;
        all.pids.insert(all.pids.end(), one.pids.begin(), one.pids.end());
    }
    return all;
}

void see_victim_out(const policy::Action& action, const std::vector<cgroup::Address>& homes, Changes& changes) {
    for (const cgroup::Address& home : homes) {
        for (const Knob knob : {Knob::freeze, Knob::quota}) changes.undo(home, knob);
        changes.hurry_exit(home, action.cpu_weight_target);
    }
    const auto name = policy::name_or_short_id(action.profile->name, action.profile->id);
    changes.tell_unit(homes.front(), fmt::format("{} {}, which is opportunistic: {}",
                                                 action.verb == Verb::kill ? "killed" : "preempted", name, action.why));
}

void undo_all_on(const std::vector<cgroup::Address>& homes, Changes& changes) {
    for (const cgroup::Address& home : homes) {
        for (const Knob knob : {Knob::freeze, Knob::quota, Knob::weight, Knob::oom_score}) changes.undo(home, knob);
    }
}

void adjust_cpu(const policy::Action& action, const std::vector<cgroup::Address>& homes, Changes& changes,
                const Done& done) {
    // The first home is the container proper, and answers for the rest.
    const Done unheard = [](const std::string&) {};
    for (const cgroup::Address& home : homes) adjust_one(action, home, changes, &home == homes.data() ? done : unheard);
}

std::optional<policy::State> state_after(const policy::Action& action) {
    using policy::State;
    switch (action.verb) {
        case Verb::terminate:
            return State::terminating;
        case Verb::kill:
            return State::killed;
        case Verb::freeze:
            return State::frozen;
        case Verb::throttle:
        case Verb::release:
            return action.cpu_limit_cores ? State::throttled : State::running;
        default:
            return {};
    }
}

}  // namespace cgwarden
