// Reads how containers get in each other's way: closely while batch work could be to blame, and otherwise seldom.
#pragma once

#include "agent/sampling/tracked.hpp"

namespace cgwarden {

class Neighbours {
public:
    Neighbours(Context& context, policy::Snapshot& snapshot) : context_(context), snapshot_(snapshot) {}

    /// Reads the host's CPU, and notes what the batch work is up to.
    void begin_sample();
    [[nodiscard]] bool has_batch() const { return has_batch_; }
    /// These are read at every sample.
    void watch_closely(std::vector<policy::Instance> instances) { watched_ = std::move(instances); }

    /// Comes after the container's usage has been read. `is_refresh` is set every few seconds.
    void sample(Tracked& tracked, policy::Container& container, bool is_refresh);

    /// A glance gives the rates over a short time between two samples.
    void begin_glance(Tracked& tracked, const policy::Container& container);
    void end_glance(Tracked& tracked, policy::Container& container);

    void expect_traffic_of(std::vector<policy::Instance> paging) { paging_ = std::move(paging); }

private:
    [[nodiscard]] bool is_stirring(const policy::Container& container) const;
    void read_host_cpu();
    [[nodiscard]] bool is_watched(const policy::Container& container) const;

    Context& context_;
    policy::Snapshot& snapshot_;
    BlockDevices disks_;
    std::vector<policy::Instance> watched_;
    std::vector<policy::Instance> paging_;
    std::optional<cgroup::CpuTimes> cpu_times_;
    bool has_batch_ = false;
    bool batch_uses_disks_ = false;
    bool cores_may_be_short_ = false;
};

}  // namespace cgwarden
