// Turns one cgroup's stall times and disk traffic into rates.
#pragma once

#include "agent/discovery/discovery.hpp"
#include "agent/sampling/block_devices.hpp"
#include "cgroup/stalls.hpp"

namespace cgwarden {

class ContentionMeter {
public:
    /// A sample's rates are since the last sample that read them, and a glance's since its mark.
    enum class Span { sample, glance };

    void mark(Span span, const cgroup::Reader& reader, const Context& context);
    /// Leaves `contention` as it is if the span has only now begun.
    void measure(Span span, const cgroup::Reader& reader, const Context& context, BlockDevices& disks,
                 policy::Contention& contention);
    /// For when cores are short: where its threads may run and, with no pressure files, how long they wait to.
    void measure_threads(const cgroup::Reader& reader, const Context& context, policy::Container& container);

private:
    struct Counters {
        std::int64_t read_ns = 0;
        cgroup::Stalls stalls = {};
        std::optional<std::vector<cgroup::DeviceIo>> devices = {};
    };

    Counters& start_of(Span span) { return span == Span::sample ? at_sample_ : at_mark_; }
    void measure_disks(const Counters& before, const Counters& after, BlockDevices& disks,
                       policy::Contention& contention);

    Counters at_sample_;
    Counters at_mark_;
    std::map<std::string, std::int64_t> device_used_ms_;
    std::map<pid_t, std::int64_t> core_waits_ns_;
    std::int64_t core_waits_read_ns_ = 0;
    std::int64_t cpus_due_ms_ = 0;
};

}  // namespace cgwarden
