// A copy of all that a scrape shows, so that it can be formatted off the event loop.
#pragma once

#include "agent/core/warden.hpp"
#include "agent/records/profile_texts.hpp"
#include "agent/report/metrics/page.hpp"

namespace cgwarden {

/// What only the metrics show of a container.
struct Counters {
    policy::Count cpu_time_ns;
    cgroup::MemoryStat memory;
    cgroup::CpuStat throttling;
    cgroup::Limits limits;
    std::shared_ptr<const cgroup::Details> details;
};

struct Scrape {
    Report report;
    std::map<ActionLog::ActionKind, std::int64_t> actions = {};
    std::int64_t sweep_ns = 0;
    std::vector<std::string> label_globs = {};
    std::string proc_root = {};
    std::vector<Counters> counters = {};  ///< One for each container.
};

[[nodiscard]] Scrape capture_scrape(const Warden& warden, const Config& config, std::int64_t dropped_records);

/// Appends the Prometheus text format, version 0.0.4. `labels` is kept from one scrape to the next.
void render_metrics(const Scrape& scrape, ProfileTexts& labels, Page& page);

struct MetricHelp {
    std::string name;
    std::string type;
    std::string help;
};
[[nodiscard]] std::vector<MetricHelp> list_metrics();

}  // namespace cgwarden
