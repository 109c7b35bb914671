#include "agent/core/actor.hpp"

#include "agent/enforce/carry_out.hpp"
#include "agent/records/writer.hpp"

namespace cgwarden {

using policy::Verb;

std::vector<ActionRecord> Actor::send_signals(const std::vector<policy::Action>& actions) {
    std::vector<ActionRecord> records;
    for (const policy::Action& action : actions) {
        Outcome& outcome = records.emplace_back(make_action_record(action, {})).outcome;
        if (!enforces() || !policy::sends_signal(action.verb)) continue;
        const auto signalled =
            send_signal(action.verb, sampler_.tracked(*sampler_.slot_of(action.instance)).cgroup->reader, *changes_);
        records.back().stamp.time.unix_ms = unix_ms();
        sampler_.note_signalled(action.instance, &signalled.pids);
        outcome.applied = !signalled.error;
        if (signalled.error) outcome.error = signalled.error.message();
    }
    return records;
}

void Actor::finish(std::vector<ActionRecord> records, const Stamp& stamp) {
    for (ActionRecord& record : records) {
        record.stamp = {{record.stamp.time.unix_ms.value_or(*stamp.time.unix_ms)}, stamp.seq};
        if (!policy::is_ranking(record.action.verb)) {
            carry_out(record);
            continue;
        }
        // Weights come by the thousand. They go ahead of a reload, whose rules they were not chosen by.
        if (waiting_weights_.empty()) backlog_.add([this] { return set_some_weights(); }, true);
        waiting_weights_.push_back(std::move(record));
    }
}

bool Actor::set_some_weights() {
    constexpr int weights_per_slice = 4;
    for (int done = 0; done < weights_per_slice && !waiting_weights_.empty(); ++done, waiting_weights_.pop_front()) {
        ActionRecord& record = waiting_weights_.front();
        const auto slot = sampler_.slot_of(record.action.instance);
        // A victim needs the weight that it was given for its exit.
        if (enforces() && record.action.verb != Verb::rank && (!slot || sampler_.tracked(*slot).is_signalled()))
            record.outcome.error = "it is ending";
        record.outcome.error.empty() ? carry_out(record) : acted_(record);
    }
    return waiting_weights_.empty();
}

void Actor::carry_out(const ActionRecord& record) {
    const policy::Action& action = record.action;
    if (!enforces() || action.verb == Verb::no_victim) return acted_(record);
    const Done conclude = [this, record = record](const std::string& error) mutable {
        record.outcome.applied = error.empty();
        record.outcome.error = error;
        if (enforces()) engine_.note_outcome(record.action, error.empty());
        sampler_.reread_settings(record.action.instance);
        acted_(record);
    };
    if (action.verb == Verb::rank) return ranks_.carry_out(action, engine_.history(), *changes_, conclude);
    const auto slot = *sampler_.slot_of(action.instance);
    const cgroup::Reader& container = sampler_.tracked(slot).cgroup->reader;
    if (policy::sends_signal(action.verb)) see_victim_out(action, container, *changes_);
    if (policy::sends_signal(action.verb) || action.verb == Verb::warn) return conclude(record.outcome.error);
    if (action.verb == Verb::release && !engine_.history().endings.contains(action.instance)) {
        // A victim that is let off gives back the weight that it got for its exit.
        sampler_.note_signalled(action.instance, nullptr);
        follow_profile_at(slot);
    }
    adjust(action, container, *changes_, conclude);
}

void Actor::follow_profile_at(std::size_t slot) {
    const policy::Container& container = sampler_.snapshot().containers[slot];
    follow_profile(*container.profile, engine_.history().endings.contains(container.instance),
                   sampler_.tracked(slot).cgroup->reader, *changes_);
}

void Actor::follow(const News& news) {
    if (!enforces()) return;
    for (const Departure& departure : news.departed) undo_all_on(departure.cgroup->reader, *changes_);
    std::set<std::string> touched(news.touched.begin(), news.touched.end());
    for (const auto instance : news.changed) {
        const auto slot = sampler_.slot_of(instance);
        if (!slot) continue;
        follow_profile_at(*slot);
        if (!engine_.history().ranks.empty()) touched.insert(sampler_.snapshot().containers[*slot].profile->cgroup);
    }
    // A new cgroup's parents may be new as well.
    for (std::string_view path : std::vector(touched.begin(), touched.end())) {
        while (!(path = policy::parent_path(path)).empty()) touched.emplace(path);
    }
    for (const std::string& path : touched) ranks_.keep(path, engine_.history(), *changes_);
}

void Actor::count_traffic_of(const std::vector<policy::Instance>& instances) {
    if (!enforces()) return;
    for (const policy::Container& service : sampler_.snapshot().services) {
        if (!service.contention.disk_read_bytes_per_s && std::ranges::count(instances, service.instance) > 0)
            changes_->switch_accounting_on(*sampler_.address_of(service.instance));
    }
}

void Actor::check_holds() {
    std::map<policy::Instance, bool> frozen_by_instance;
    for (const auto& [instance, hold] : engine_.history().holds_in_force) frozen_by_instance[instance] = hold.frozen;
    for (const auto instance : engine_.history().pauses_in_force) frozen_by_instance[instance] = true;
    for (const auto& [instance, frozen] : frozen_by_instance) {
        const auto slot = sampler_.slot_of(instance);
        if (!slot) continue;
        const cgroup::Reader& container = sampler_.tracked(*slot).cgroup->reader;
        if (is_still_held(frozen, container, *changes_)) continue;
        // The engine starts afresh with it, and would never lift a limit that it has forgotten.
        lift_holds(container, *changes_);
        engine_.note_lifted(instance);
    }
}

void Actor::stop(const Stamp& stamp, const Warn& warn) {
    while (!set_some_weights()) {
    }
    if (changes_ == nullptr) return;
    changes_->stop_deferring();
    changes_->undo_all(Term::run, [&](const std::string& error) {
        if (!error.empty()) warn("could not undo a throttle, freeze or rank: " + error);
    });
    for (const policy::Container& container : sampler_.snapshot().containers) {
        const policy::State state = engine_.history().state_of(container.instance);
        if (state == policy::State::running || engine_.history().is_dying(container)) continue;
        const bool is_held = engine_.history().holds_in_force.contains(container.instance);
        auto reason = is_held ? policy::Reason::cpu : policy::Reason::disk;
        if (state == policy::State::paused) reason = policy::Reason::memory;
        ActionRecord record = make_action_record(policy::action_on(container, Verb::release, reason), stamp);
        record.action.why = "the agent is stopping";
        record.outcome.applied = true;
        acted_(record);
    }
}

}  // namespace cgwarden
