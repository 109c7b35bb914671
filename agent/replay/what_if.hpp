// Adds a replay up: how many preemptions, whom, how much work lost, and how full the node was.
#pragma once

#include "agent/records/fields.hpp"

namespace cgwarden {

class WhatIf {
public:
    explicit WhatIf(const policy::Settings& settings) : settings_(settings) {}

    void add(const Stamp& stamp, const policy::Snapshot& snapshot, const policy::Plan& plan,
             const policy::History& history);

    [[nodiscard]] std::string as_text() const;
    [[nodiscard]] std::string as_json(const std::vector<std::string>& notes) const;

private:
    struct Harm {
        std::int64_t ended = 0;
        std::int64_t held_back = 0;
        std::int64_t pauses = 0;
        std::int64_t paused_ms = 0;
        std::int64_t cpu_time_lost_ms = 0;
        std::int64_t run_time_lost_ms = 0;
    };
    /// The total, and the container's own.
    [[nodiscard]] std::array<Harm*, 2> harms_of(const policy::Profile& profile);
    [[nodiscard]] std::vector<std::pair<std::string, Harm>> worst_hit() const;

    const policy::Settings& settings_;
    std::int64_t snapshots_ = 0;
    policy::WallTime first_;
    policy::WallTime last_;
    policy::Count last_monotonic_ms_;
    std::int64_t covered_ms_ = 0;
    std::int64_t over_memory_ms_ = 0;
    std::int64_t over_cpu_ms_ = 0;
    std::int64_t peak_memory_bytes_ = 0;
    std::int64_t capacity_at_peak_bytes_ = 0;
    double peak_cpu_ = 0;
    std::int64_t no_victim_ = 0;
    std::vector<std::shared_ptr<const policy::Profile>> paused_;  ///< After the last snapshot.
    Harm total_;
    std::map<policy::Reason, std::int64_t> ended_by_reason_;
    std::map<std::string, Harm> by_name_;
};

}  // namespace cgwarden
