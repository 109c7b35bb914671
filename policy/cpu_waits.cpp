#include "policy/cpu_waits.hpp"

#include "policy/load.hpp"
#include "policy/ranks.hpp"
#include "policy/victims.hpp"

#include <bitset>
#include <charconv>
#include <limits>

namespace cgwarden::policy {
namespace {

constexpr double least_wait_percent = 5;
using Cpus = std::bitset<1024>;

Cpus parse_cpus(std::string_view text) {
    Cpus cpus;
    if (text.empty()) return cpus.set();
    const char* const end = text.data() + text.size();
    for (const char* at = text.data(); at < end; ++at) {
        std::size_t first = 0;
        at = std::from_chars(at, end, first).ptr;
        std::size_t last = first;
        if (at < end && *at == '-') at = std::from_chars(at + 1, end, last).ptr;
        for (auto cpu = first; cpu <= last && cpu < cpus.size(); ++cpu) cpus.set(cpu);
        if (at == end) break;
    }
    return cpus;
}

double cores_wanted_beyond_use(const Container& container, const Node& node) {
    const double used = container.usage.cpu_percent.value_or(0) / 100;
    const double stall = std::min(0.99, *container.contention.cpu_stall_percent / 100);
    // The stall is a part of the time on each core that it wants, and it wants at least one.
    const double wanted = used + stall * std::max(1.0, used / (1 - stall));
    const auto allowed = static_cast<double>(parse_cpus(container.contention.cpus).count());
    return std::min({wanted, allowed, node.host_cores, container.cpu_quota_cores.value_or(wanted)}) - used;
}

}  // namespace

double cores_left_for(const Container& container, double part, const Snapshot& snapshot, const History& history,
                      const Load& load) {
    const Node& node = snapshot.node;
    const double on_host =
        node.host_cores_used ? node.host_cores * part - load.host_cores_used : std::numeric_limits<double>::infinity();
    if (container.contention.cpus.empty()) return on_host;
    const Cpus cpus = parse_cpus(container.contention.cpus);
    double left = static_cast<double>(cpus.count()) * part;
    for (std::size_t index = 0; index < snapshot.listed_count(); ++index) {
        const Container& other = snapshot.listed(index);
        if (!other.contention.cpus.empty() && (parse_cpus(other.contention.cpus) & ~cpus).none())
            left -= cores_used(other, history);
    }
    return std::min(on_host, left);
}

Shortfall measure_shortfall(const Snapshot& snapshot, const History& history, const Load& load, double threshold) {
    std::vector<const Container*> waiting;
    for_each_guaranteed(snapshot, [&](const Container& container) {
        if (container.contention.cpu_stall_percent >= least_wait_percent) waiting.push_back(&container);
    });
    if (waiting.empty()) return {};

    struct Rivals {
        std::vector<Instance> instances;
        bool are_at_fault = false;
    };
    // Jobs that yield in the same cgroup and run on the same cores stand or fall together.
    std::map<std::pair<std::optional<std::string_view>, std::string_view>, Rivals> batch;
    for (const Container& job : snapshot.containers) {
        if (is_active(job) && may_be_victim(job, history))
            batch[{yields_within(job, history), job.contention.cpus}].instances.push_back(job.instance);
    }

    Shortfall shortfall;
    double most_cores = 0;
    std::map<std::string_view, bool> is_full;
    for (const Container* service : waiting) {
        const std::string& cpus = service->contention.cpus;
        if (!is_full.contains(cpus)) is_full[cpus] = cores_left_for(*service, threshold, snapshot, history, load) < 0;
        const double cores = cores_wanted_beyond_use(*service, snapshot.node);
        if (!is_full[cpus] || cores * 100 < least_wait_percent) continue;
        bool has_rivals = false;
        for (auto& [place, rivals] : batch) {
            const bool is_outranked = place.first && lies_below(service->profile->cgroup, *place.first);
            if (!is_outranked && (parse_cpus(place.second) & parse_cpus(cpus)).any())
                has_rivals = rivals.are_at_fault = true;
        }
        if (!has_rivals) continue;
        shortfall.cores += cores;
        if (cores > std::exchange(most_cores, std::max(most_cores, cores))) shortfall.worst = service;
    }
    for (const auto& [place, rivals] : batch) {
        if (rivals.are_at_fault) shortfall.culprits.insert(rivals.instances.begin(), rivals.instances.end());
    }
    return shortfall;
}

}  // namespace cgwarden::policy
