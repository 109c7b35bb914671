#include "agent/report/metrics/render.hpp"

#include "agent/report/metrics/labels.hpp"
#include "cgroup/filesystems.hpp"
#include "cgroup/host_totals.hpp"
#include "cgroup/knobs.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <span>
#include <unordered_set>

namespace cgwarden {
namespace {

using cgroup::Details;
using policy::Count;

Scaled seconds_from_ms(Count time) { return {time, 3}; }
Scaled seconds_from_us(Count time) { return {time, 6}; }
Scaled seconds_from_ns(Count time) { return {time, 9}; }

class Renderer {
public:
    Renderer(const Scrape& scrape, RenderCache& cache, Page& page)
        : scrape_(scrape), report_(scrape.report), text_(page) {
        static const Details nothing;
        std::unordered_set<ino_t> networks{host_.details.network};
        const auto format = [&](const policy::Profile& profile) { return labels_of(profile, scrape.label_globs); };
        cache.labels.resize(scrape.counters.size());
        cache.storage.resize(scrape.counters.size());
        rows_.reserve(scrape.counters.size() + 1);
        for (const Counters& one : scrape.counters) {
            const auto slot = rows_.size();
            const policy::Container& container = report_.snapshot.listed(slot);
            rows_.push_back({&container,
                             &treatments_[slot],
                             &one,
                             one.details ? one.details.get() : &nothing,
                             {page.keep(cache.labels.at(slot, container.profile, format)), true}});
            if (!one.details || one.details->first_pid == 0 || container.profile->runtime == "systemd") continue;
            rows_.back().filesystem = filesystems_.holding(cache.storage.at(slot, container.profile, [&](const auto&) {
                return cgroup::read_root_storage(scrape.proc_root + "/" + std::to_string(one.details->first_pid));
            }));
        }
        // A pod's containers share one network. The oldest speaks for it, and the root for the host's.
        std::sort(rows_.begin(), rows_.end(),
                  [](const Row& one, const Row& other) { return one.container->instance < other.container->instance; });
        for (Row& row : rows_) row.owns_network = networks.insert(row.details->network).second;
        root_.usage.memory_usage_bytes = host_.usage_bytes;
        root_.usage.memory_working_set_bytes = host_.working_set_bytes;
        rows_.push_back({&root_, nullptr, &root_counters_, &host_.details, root_labels, true});
        constexpr std::size_t usual_series = 56;
        page.reserve_lines(rows_.size() * usual_series);
    }

    const std::vector<MetricHelp>& render() {
        render_cpu();
        render_memory();
        render_pressure();
        render_io();
        render_filesystems();
        render_network();
        render_presence();
        render_own();
        return text_.families();
    }

private:
    struct Row {
        const policy::Container* container;
        const Treatment* treatment;
        const Counters* counters;
        const Details* details;
        LabelList labels;
        bool owns_network = false;
        const cgroup::Filesystems::ByDevice::value_type* filesystem = nullptr;  ///< That its "/" writes to.
    };
    static constexpr LabelList root_labels{R"(,id="/")"};

    /// All but the root, which comes last.
    [[nodiscard]] std::span<const Row> workloads() const { return std::span(rows_).first(rows_.size() - 1); }

    void each(const std::string& name, const std::string& help, auto value, std::string_view more = {}) {
        text_.family("container_" + name, help);
        for (const Row& row : rows_) text_.sample(row.labels, value(row), more);
    }

    void render_cpu() {
        const auto if_quota = [](const Row& row, Count value) {
            return row.counters->limits.quota.quota_us ? value : Count{};
        };
        each(
            "cpu_usage_seconds_total", "CPU time used",
            [](auto& row) { return seconds_from_ns(row.counters->cpu_time_ns); }, label("cpu", "total"));
        each("cpu_user_seconds_total", "CPU time in user mode",
             [](auto& row) { return seconds_from_us(row.details->cpu_user_us); });
        each("cpu_system_seconds_total", "CPU time in the kernel",
             [](auto& row) { return seconds_from_us(row.details->cpu_system_us); });
        each("cpu_cfs_periods_total", "Quota periods in which it ran",
             [&](auto& row) { return if_quota(row, row.counters->throttling.periods); });
        each("cpu_cfs_throttled_periods_total", "Quota periods in which it was held back",
             [&](auto& row) { return if_quota(row, row.counters->throttling.throttled_periods); });
        each("cpu_cfs_throttled_seconds_total", "Time held back by its quota",
             [&](auto& row) { return seconds_from_us(if_quota(row, row.counters->throttling.throttled_us)); });
        each("spec_cpu_quota", "Its quota in microseconds; absent if it has none",
             [](auto& row) { return row.counters->limits.quota.quota_us; });
        each("spec_cpu_period", "Its quota period in microseconds",
             [](auto& row) { return Count(row.counters->limits.quota.period_us); });
        each("spec_cpu_shares", "Its weight in shares, on v2 by cAdvisor's formula", [&](auto& row) {
            const Count weight = row.counters->limits.kernel_weight;
            return weight ? cgroup::to_cpu_shares(*weight, static_cast<cgroup::Version>(report_.start.cgroup_version))
                          : weight;
        });
    }

    void render_memory() {
        const auto stat = [&](const char* name, const char* help, Count cgroup::MemoryStat::*member) {
            each(name, help, [&](auto& row) { return row.counters->memory.*member; });
        };
        each("memory_usage_bytes", "Memory charged to it, page cache included",
             [](auto& row) { return row.container->usage.memory_usage_bytes; });
        each("memory_working_set_bytes", "Usage less inactive file pages",
             [](auto& row) { return row.container->usage.memory_working_set_bytes; });
        each("memory_swap", "Bytes swapped out", [](auto& row) { return row.container->usage.memory_swap_bytes; });
        each("memory_max_usage_bytes", "The most that it has used",
             [](auto& row) { return row.details->memory_peak_bytes; });
        stat("memory_rss", "Anonymous bytes", &cgroup::MemoryStat::anon_bytes);
        stat("memory_cache", "Bytes of page cache", &cgroup::MemoryStat::file_bytes);
        stat("memory_mapped_file", "Bytes of mapped files", &cgroup::MemoryStat::mapped_file_bytes);
        stat("memory_total_active_file_bytes", "Page cache in recent use", &cgroup::MemoryStat::active_file_bytes);
        stat("memory_total_inactive_file_bytes", "Page cache that is first to be dropped",
             &cgroup::MemoryStat::inactive_file_bytes);
        const auto scope = label("scope", "container");
        each(
            "memory_failures_total", "Page faults", [](auto& row) { return row.counters->memory.page_faults; },
            label("failure_type", "pgfault") + scope);
        const auto major = label("failure_type", "pgmajfault") + scope;
        for (const Row& row : rows_) text_.sample(row.labels, row.counters->memory.major_page_faults, major);
        each("oom_events_total", "Processes taken by the OOM killer",
             [](auto& row) { return row.container->usage.oom_kills; });
        each("spec_memory_limit_bytes", "Its limit; 0 if it has none",
             [](auto& row) { return Count(row.counters->limits.memory_limit_bytes.value_or(0)); });
        each("spec_memory_reservation_limit_bytes", "Its reservation; 0 if it has none",
             [](auto& row) { return Count(row.counters->limits.memory_reservation_bytes.value_or(0)); });
        each("spec_memory_swap_limit_bytes", "Its swap limit; 0 if it has none",
             [](auto& row) { return Count(row.details->swap_limit_bytes.value_or(0)); });
    }

    void render_pressure() {
        for (const auto& resource : {std::pair{"cpu", &Details::cpu_pressure},
                                     {"memory", &Details::memory_pressure},
                                     {"io", &Details::io_pressure}}) {
            const std::string name = resource.first;
            each("pressure_" + name + "_waiting_seconds_total",
                 "Time in which some of its tasks waited for " + name + "; v2 only",
                 [&](auto& row) { return seconds_from_us((row.details->*resource.second).some_us); });
            each("pressure_" + name + "_stalled_seconds_total",
                 "Time in which all of its tasks waited for " + name + "; v2 only",
                 [&](auto& row) { return seconds_from_us((row.details->*resource.second).full_us); });
        }
    }

    void render_io() {
        std::map<std::string, std::string> device_labels;
        const auto each_device = [&](auto write) {
            for (const Row& row : rows_) {
                for (const cgroup::DeviceIo& device : row.details->devices) {
                    auto& labels = device_labels[device.device];
                    if (labels.empty()) labels = label("device", cgroup::device_path(device.device));
                    write(row, device, labels);
                }
            }
        };
        const auto counter = [&](const std::string& name, const char* help, std::int64_t cgroup::DeviceIo::*member) {
            text_.family("container_fs_" + name, help);
            each_device([&](const Row& row, const cgroup::DeviceIo& device, const std::string& labels) {
                text_.sample(row.labels, Count(device.*member), labels);
            });
        };
        counter("reads_bytes_total", "Bytes read from a block device", &cgroup::DeviceIo::read_bytes);
        counter("writes_bytes_total", "Bytes written to a block device", &cgroup::DeviceIo::written_bytes);
        counter("reads_total", "Reads from a block device", &cgroup::DeviceIo::reads);
        counter("writes_total", "Writes to a block device", &cgroup::DeviceIo::writes);
        text_.family("container_blkio_device_usage_total", "Bytes moved, by device and operation");
        each_device([&](const Row& row, const cgroup::DeviceIo& device, const std::string& labels) {
            const auto colon = device.device.find(':');
            if (colon == std::string::npos) return;
            const auto numbers = labels + label("major", device.device.substr(0, colon)) +
                                 label("minor", device.device.substr(colon + 1));
            text_.sample(row.labels, Count(device.read_bytes), numbers + label("operation", "Read"));
            text_.sample(row.labels, Count(device.written_bytes), numbers + label("operation", "Write"));
        });
    }

    void render_filesystems() {
        using cgroup::Filesystem;
        const auto each_filesystem = [&](const char* name, const char* help, std::int64_t Filesystem::*member) {
            text_.family(name, help);
            for (const auto& [device, sizes] : filesystems_.all())
                text_.sample(root_labels, Count(sizes.*member), label("device", device));
            // A container's own part would take a walk through its files.
            if (member == &Filesystem::used_bytes) return;
            for (const Row& row : rows_) {
                if (row.filesystem != nullptr)
                    text_.sample(row.labels, Count(row.filesystem->second.*member),
                                 label("device", row.filesystem->first));
            }
        };
        each_filesystem("container_fs_usage_bytes", "Bytes in use on a local filesystem; for the root only",
                        &Filesystem::used_bytes);
        each_filesystem("container_fs_limit_bytes", "The size of the filesystem that it writes to",
                        &Filesystem::size_bytes);
        each_filesystem("container_fs_inodes_total", "That filesystem's inodes", &Filesystem::inodes);
        each_filesystem("container_fs_inodes_free", "That filesystem's free inodes", &Filesystem::free_inodes);
    }

    void render_network() {
        using cgroup::Interface;
        using cgroup::Traffic;
        for (const auto& [direction, traffic] :
             {std::pair{"receive", &Interface::received}, {"transmit", &Interface::transmitted}}) {
            for (const auto& [what, member] : {std::pair{"bytes", &Traffic::bytes},
                                               {"packets", &Traffic::packets},
                                               {"packets_dropped", &Traffic::dropped},
                                               {"errors", &Traffic::errors}}) {
                text_.family(std::string("container_network_") + direction + "_" + what + "_total",
                             "By interface, once for each network namespace");
                for (const Row& row : rows_) {
                    if (!row.owns_network) continue;
                    for (const Interface& interface : row.details->interfaces)
                        text_.sample(row.labels, Count((interface.*traffic).*member),
                                     label("interface", interface.name));
                }
            }
        }
    }

    void render_presence() {
        each("processes", "Its processes", [](auto& row) { return row.details->processes; });
        each("threads", "Its threads", [](auto& row) { return row.details->threads; });
        each("threads_max", "Its limit on threads; 0 if it has none",
             [](auto& row) { return Count(row.details->threads_limit.value_or(0)); });
        each("start_time_seconds", "When it started, in Unix time",
             [](auto& row) { return seconds_from_ms(row.container->profile->started.unix_ms); });
        text_.family("container_tasks_state", "Its threads by state; past 32 threads, estimated from 32 of them");
        using cgroup::TaskStates;
        for (const auto& [state, member] : {std::pair{"running", &TaskStates::running},
                                            {"sleeping", &TaskStates::sleeping},
                                            {"uninterruptible", &TaskStates::uninterruptible},
                                            {"stopped", &TaskStates::stopped}}) {
            const auto more = label("state", state);
            for (const Row& row : rows_) {
                if (const auto& tasks = row.details->tasks) text_.sample(row.labels, Count((*tasks).*member), more);
            }
        }
        render_last_seen();
        single("cadvisor_version_info", "Always 1; dashboards find their hosts by it", Count(1),
               label("version", "cgwarden " + report_.start.version));
        single("machine_cpu_cores", "The host's online CPUs", report_.snapshot.node.host_cores);
        single("machine_memory_bytes", "The host's memory, huge pages included", host_.installed_bytes);
    }

    void render_last_seen() {
        const auto seconds = [](policy::WallTime time) { return Count(time.unix_ms.value_or(0) / 1000); };
        each("last_seen", "When it was last seen, in Unix time; stays for 5 minutes after it has gone",
             [&](auto&) { return seconds(report_.stamp.time); });
        if (scrape_.gone.empty()) return;
        std::unordered_set<std::string_view> cgroups;
        for (const Row& row : rows_) cgroups.insert(row.container->profile->cgroup);
        for (const auto& [profile, time] : scrape_.gone) {
            if (cgroups.insert(profile->cgroup).second)
                text_.sample({labels_of(*profile, scrape_.label_globs)}, seconds(time));
        }
    }

    void single(const std::string& name, const char* help, auto value, const std::string& labels = {}) {
        text_.family(name, help);
        text_.sample({labels}, value);
    }

    /// One gauge for each field of the records' table that has a metric name. `part_of` gives an item's labels too.
    void gauges(const std::string& prefix, const auto& items, const auto& part_of) {
        const std::remove_cvref_t<decltype(*part_of(*items.begin()).first)> blank;
        describe(blank, [&](const char*, const auto&, const char* help, auto... metric) {
            if constexpr (sizeof...(metric) == 1) gauge(prefix, metric..., help, items, part_of);
        });
    }

    void gauge(const std::string& prefix, std::string_view wanted, const char* help, const auto& items,
               const auto& part_of) {
        text_.family(prefix + std::string(wanted), help);
        for (const auto& item : items) {
            const auto part = part_of(item);
            describe(*part.first, [&](const char*, const auto& value, const char*, auto... metric) {
                if constexpr (sizeof...(metric) == 1) {
                    if (!(wanted == ... == metric)) return;
                    // Records count time in milliseconds, and metrics in seconds.
                    if constexpr (std::is_same_v<decltype(value), const std::int64_t&>) {
                        if (wanted.ends_with("_seconds_total")) return text_.sample({part.second}, Scaled{value, 3});
                    }
                    text_.sample({part.second}, value);
                }
            });
        }
    }

    void render_own() {
        text_.family("cgwarden_container_info", "Always 1, with its class, state and queue as labels");
        for (const Row& row : workloads()) {
            const policy::Profile& profile = *row.container->profile;
            text_.sample(row.labels, Count(1),
                         label("class", name_of(profile.service_class)) +
                             label("state", name_of(row.treatment->state)) + label("queue", profile.queue));
        }
        using std::pair;
        gauges("cgwarden_container_", workloads(),
               [](auto& row) { return pair(row.container->profile.get(), row.labels); });
        gauges("cgwarden_container_", workloads(), [](auto& row) { return pair(row.container, row.labels); });
        gauges("cgwarden_container_", workloads(), [](auto& row) { return pair(row.treatment, row.labels); });
        const NodeSummary summary = report_.summary();
        const auto unlabelled = [](auto& part) { return pair(&part, LabelList{}); };
        gauges("cgwarden_", std::array{report_.start}, unlabelled);
        gauges("cgwarden_node_", std::array{report_.snapshot.node}, unlabelled);
        gauges("cgwarden_node_", std::array{summary}, unlabelled);
        const auto& pools = report_.snapshot.pools;
        const auto figures = report_.pool_summaries();
        gauges("cgwarden_pool_", pools, [](auto& pool) { return pair(&pool, label("pool", pool.cgroup)); });
        gauges("cgwarden_pool_", figures,
               [&](auto& one) { return pair(&one, label("pool", pools.begin()[&one - figures.data()].cgroup)); });
        gauges("cgwarden_queue_", report_.queues(),
               [](auto& queue) { return pair(&queue, label("queue", queue.path)); });
        render_actions();
        rusage own{};
        ::getrusage(RUSAGE_SELF, &own);
        const auto cpu_us =
            (own.ru_utime.tv_sec + own.ru_stime.tv_sec) * 1'000'000 + own.ru_utime.tv_usec + own.ru_stime.tv_usec;
        single("cgwarden_info", "Always 1, with the version and the mode as labels", Count(1),
               label("version", report_.start.version) + label("mode", name_of(report_.start.mode)));
        single("cgwarden_node_oom_kills_total", "Kills by the kernel's OOM killer since boot",
               report_.snapshot.node.oom_kills);
        single("cgwarden_snapshots_total", "Snapshots taken", report_.stamp.seq);
        single("cgwarden_dropped_records_total", "Records lost to a blocked output", summary.dropped_records);
        single("cgwarden_sweep_duration_seconds", "How long the last sample took", seconds_from_ns(scrape_.sweep_ns));
        single("cgwarden_cpu_seconds_total", "The agent's own CPU time", seconds_from_us(cpu_us));
        single("cgwarden_peak_resident_memory_bytes", "The most memory that the agent has had resident",
               own.ru_maxrss * 1024);
    }

    void render_actions() {
        using policy::Reason;
        using policy::Verb;
        // Starting at zero lets increase() see the first of each.
        auto totals = scrape_.actions;
        const bool applied = report_.start.mode == Mode::enforce;
        for (const Reason reason : {Reason::memory, Reason::cpu, Reason::queue, Reason::intra_queue})
            totals[{Verb::terminate, reason, applied}];
        for (const Verb verb : {Verb::throttle, Verb::freeze}) totals[{verb, Reason::cpu, applied}];
        totals[{Verb::pause, Reason::memory, applied}];
        for (const Reason reason : {Reason::memory, Reason::disk}) totals[{Verb::throttle, reason, applied}];
        for (const Reason reason : {Reason::memory, Reason::cpu}) totals[{Verb::no_victim, reason, false}];
        text_.family("cgwarden_actions_total", "Actions, by action, reason, and whether they were applied");
        for (const auto& [kind, total] : totals) {
            const auto& [verb, reason, was_applied] = kind;
            text_.sample({label("action", name_of(verb)) + label("reason", name_of(reason)) +
                          label("applied", was_applied ? "true" : "false")},
                         total);
        }
    }

    const Scrape& scrape_;
    const Report& report_;
    std::vector<Treatment> treatments_ = report_.treatments();
    cgroup::HostTotals host_ = cgroup::read_host_totals(scrape_.proc_root);
    cgroup::Filesystems filesystems_ = cgroup::Filesystems::read();
    policy::Container root_{.profile = std::make_shared<const policy::Profile>()};
    Counters root_counters_{host_.cpu_time_ns, host_.memory, {}, {}, {}};
    Exposition text_;
    std::vector<Row> rows_;
};

}  // namespace

void render_metrics(const Scrape& scrape, RenderCache& cache, Page& page) { Renderer(scrape, cache, page).render(); }

std::vector<MetricHelp> list_metrics() {
    Page unused;
    RenderCache cache;
    return Renderer(Scrape{}, cache, unused).render();
}

}  // namespace cgwarden
