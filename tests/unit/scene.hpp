// A node for the engine's tests: add containers, then step through time.
#pragma once

#include "policy/engine.hpp"
#include "policy/pools.hpp"
#include "policy/shares.hpp"

#include <algorithm>
#include <random>

namespace cgwarden::policy {

using Names = std::vector<std::string>;

struct Spec {
    std::string id;
    std::int64_t used_mib = 0;
    Count request_mib = {};
    double cpu_percent = 0;
    std::int64_t priority = 0;
    Count limit_mib = {};
    std::string queue = {};
    std::string parent = "/apps";
};

struct Scene {
    explicit Scene(std::int64_t capacity_mib, double cores = 4) {
        snapshot.node.memory_capacity_bytes = capacity_mib * mebibyte;
        snapshot.node.cores = snapshot.node.vcores = snapshot.node.host_cores = cores;
    }

    /// Returns the profile, for whatever else a test wants to set.
    Profile& add(Class service_class, const Spec& spec) {
        const auto profile = std::make_shared<Profile>();
        profile->id = spec.id;
        profile->cgroup = spec.parent + "/" + spec.id;
        profile->service_class = service_class;
        profile->priority = spec.priority;
        profile->queue = spec.queue;
        if (spec.request_mib) profile->memory_request_bytes = *spec.request_mib * mebibyte;
        if (spec.limit_mib) profile->memory_limit_bytes = *spec.limit_mib * mebibyte;
        Container& container = snapshot.containers.emplace_back();
        container.instance = ++last_instance;
        container.profile = profile;
        container.usage.memory_unreclaimable_bytes = spec.used_mib * mebibyte;
        container.usage.cpu_percent = spec.cpu_percent;
        return *profile;
    }
    Profile& service(const Spec& spec) { return add(Class::guaranteed, spec); }
    Profile& batch(const Spec& spec) { return add(Class::opportunistic, spec); }

    Container& operator[](const std::string& id) {
        return *std::ranges::find_if(snapshot.containers, [&](const Container& one) { return one.profile->id == id; });
    }
    void use(const std::string& id, std::int64_t mib) { (*this)[id].usage.memory_unreclaimable_bytes = mib * mebibyte; }
    void remove(const std::string& id) {
        std::erase_if(snapshot.containers, [&](const Container& one) { return one.profile->id == id; });
    }
    void host(std::int64_t total_mib, std::int64_t used_mib) {
        snapshot.node.host_memory_bytes = total_mib * mebibyte;
        snapshot.node.host_memory_available_bytes = (total_mib - used_mib) * mebibyte;
    }

    void pool(const std::string& cgroup, std::int64_t capacity_mib) {
        snapshot.pools.push_back({cgroup, capacity_mib * mebibyte});
    }

    /// Steps, tells the engine that its actions were tried, and returns the ids that got `verb`.
    Names step(Verb verb = Verb::terminate, std::int64_t ms = 1000, Trigger trigger = Trigger::sample) {
        snapshot.node.monotonic_ms += ms;
        snapshot.node.trigger = trigger;
        link_pools(snapshot);
        engine.configure(settings);
        plan = engine.step(snapshot);
        Names ids;
        for (const Action& action : plan.actions) {
            if (action.profile) engine.note_outcome(action, std::ranges::count(refusing, action.profile->id) == 0);
            if (action.verb == verb) ids.push_back(action.profile ? action.profile->id : "-");
        }
        return ids;
    }

    [[nodiscard]] const History& history() const { return engine.history(); }
    [[nodiscard]] State state_of(const std::string& id) { return history().state_of((*this)[id].instance); }
    [[nodiscard]] std::vector<Share> shares() const {
        std::vector<Share> all;
        measure_shares(snapshot, settings.shares, history(),
                       [&](const Container&, const Share& share) { all.push_back(share); });
        return all;
    }

    Settings settings;
    Snapshot snapshot;
    Engine engine{settings};
    /// The ids of the containers on which every action fails.
    Names refusing;
    Plan plan;
    Instance last_instance = 0;
};

class Dice {
public:
    explicit Dice(unsigned seed) : engine_(seed) {}
    std::int64_t between(std::int64_t lowest, std::int64_t highest) {
        return std::uniform_int_distribution(lowest, highest)(engine_);
    }
    bool one_in(std::int64_t odds) { return between(1, odds) == 1; }

private:
    std::mt19937 engine_;
};

}  // namespace cgwarden::policy
