// Measures the systemd services that no rule names, and lists the larger ones in the snapshot.
#pragma once

#include "agent/sampling/branches.hpp"
#include "agent/sampling/tracked.hpp"

#include <set>

namespace cgwarden {

class Services {
public:
    struct Service {
        Tracked tracked;
        policy::Container container = {};  ///< Its usage leaves out the containers inside.
        policy::Usage whole = {};
        bool has_held_containers = false;
        bool is_listed = false;
        bool is_refreshed = false;  ///< At the last sample.
    };
    /// Gives a running container's usage.
    using UsageOf = std::function<const policy::Usage&(policy::Instance)>;

    Services(Context& context, Discovery& discovery, policy::Snapshot& snapshot, const Branches& branches,
             const cgroup::ValueBefore& value_before, UsageOf usage_of)
        : context_(context),
          discovery_(discovery),
          snapshot_(snapshot),
          branches_(branches),
          value_before_(value_before),
          usage_of_(std::move(usage_of)) {}

    [[nodiscard]] const std::map<policy::Instance, Service>& all() const { return all_; }
    [[nodiscard]] std::map<policy::Instance, Service>& all() { return all_; }

    void apply(Discovery::Event::Kind kind, const Discovery::Cgroup& cgroup);
    void note_container(const policy::Container& container, const std::string& cgroup, bool has_arrived);

    /// Measures the first service after `instance`, once the containers have been. Null when none is left, and then
    /// the snapshot has its new list.
    Service* sample_after(policy::Instance instance, Meter::Request request, std::int64_t refresh_period_ms);
    void measure(Service& service, Meter::Request request);
    /// Puts the larger ones into the snapshot, as last read.
    void publish();

private:
    void read_settings(Service& service);

    Context& context_;
    Discovery& discovery_;
    policy::Snapshot& snapshot_;
    const Branches& branches_;
    const cgroup::ValueBefore& value_before_;
    UsageOf usage_of_;
    std::map<policy::Instance, Service> all_;
    struct Tenants {
        std::set<policy::Instance> running;
        std::int64_t departed_cpu_time_ms = 0;
    };
    std::map<std::string, Tenants, std::less<>> tenants_;  ///< By the cgroup of the service that they are in.
};

}  // namespace cgwarden
