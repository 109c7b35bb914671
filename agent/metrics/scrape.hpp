// A copy of all that a scrape shows, so that it can be formatted off the event loop.
#pragma once

#include "agent/control/casebook.hpp"
#include "agent/metrics/page.hpp"
#include "agent/records/profile_texts.hpp"
#include "cgroup/details.hpp"

namespace cgwarden {

struct ScrapedContainer {
    policy::Container container;
    policy::Count cpu_time_ns;
    cgroup::MemoryStat memory;
    cgroup::CpuStat throttling;
    cgroup::Limits limits;
    std::shared_ptr<const cgroup::Details> details;
};

struct Scrape {
    Stamp stamp;
    Start start;
    policy::Node node;
    NodeSummary summary;
    std::vector<ScrapedContainer> containers;
    std::vector<policy::QueueStatistics> queues;
    std::map<Casebook::ActionKind, std::int64_t> actions;
    std::int64_t sweep_ns = 0;
    std::vector<std::string> label_globs;
    std::string proc_root;
};

/// Appends the Prometheus text format, version 0.0.4. `labels` is kept from one scrape to the next.
void render_metrics(const Scrape& scrape, ProfileTexts& labels, Page& page);

struct MetricHelp {
    std::string name;
    std::string type;
    std::string help;
};
[[nodiscard]] std::vector<MetricHelp> list_metrics();

}  // namespace cgwarden
