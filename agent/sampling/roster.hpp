// Keeps the snapshot's containers in step with discovery, and reads any one of them on request.
#pragma once

#include "agent/records/fields.hpp"
#include "agent/sampling/branches.hpp"
#include "agent/sampling/holdings.hpp"
#include "agent/sampling/services.hpp"
#include "policy/drift.hpp"

#include <set>

namespace cgwarden {

struct Departure {
    policy::Container container;
    Facts facts;
    Exit exit = {};
    Discovery::Cgroup cgroup = {};
};

/// What has happened since it was last taken.
struct News {
    std::vector<policy::Instance> changed;  ///< Arrived, or changed in profile, settings or processes.
    std::vector<Departure> departed;
    std::vector<std::string> touched;  ///< The branches and services that have come, gone or been written to.
    bool pools_changed = false;
    bool has_visitors = false;  ///< A command is about to be run in one of the changed.
};

class Roster {
public:
    Roster(Context& context, Discovery& discovery, policy::Snapshot& snapshot, const cgroup::ValueBefore& value_before);

    Branches branches;
    Services services;
    policy::Drift drift;

    /// A slot is a place in the snapshot's containers. Only `apply` and `settle` move them.
    [[nodiscard]] std::optional<std::size_t> slot_of(policy::Instance instance) const;
    [[nodiscard]] std::vector<Tracked>& tracked() { return tracked_; }
    [[nodiscard]] const std::vector<Tracked>& tracked() const { return tracked_; }
    [[nodiscard]] News& news() { return news_; }

    void apply(const Discovery::Events& events);
    /// Removes the containers that readings have shown to be over, and follows what that means for their parents.
    void settle();

    void measure(std::size_t slot, Meter::Request request);
    void read_settings(std::size_t slot);
    void check_presence(std::size_t slot);

    /// Returns whether any container's count can have moved.
    bool read_host_oom_kills();
    void count_oom_kills(std::size_t slot);
    /// Call once every container's count has been read.
    void close_oom_count() {
        oom_kills_explained_ = std::max(oom_kills_explained_, snapshot_.node.oom_kills.value_or(0));
    }

private:
    void add(const Discovery::Cgroup& cgroup);
    void remove(std::size_t slot);
    void follow_identity(std::size_t slot);
    void resolve(std::size_t slot);
    [[nodiscard]] std::string who_ended(std::size_t slot);

    Context& context_;
    Discovery& discovery_;
    policy::Snapshot& snapshot_;
    const cgroup::ValueBefore& value_before_;
    std::vector<policy::Container>& containers_ = snapshot_.containers;
    std::vector<Tracked> tracked_;
    std::unordered_map<policy::Instance, std::size_t> slots_;
    std::set<policy::Instance> finished_;
    News news_;
    std::int64_t oom_kills_explained_ = 0;
    Holdings holdings_;
};

}  // namespace cgwarden
