#include "policy/memory.hpp"

#include "policy/endings.hpp"
#include "policy/load.hpp"
#include "policy/paging.hpp"
#include "policy/pools.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace cgwarden::policy {
namespace {

/// The node and the host hold the same containers, so only the one that lacks more is looked at.
using Gauges = std::initializer_list<std::size_t>;

class Search {
public:
    Search(const std::vector<Spare>& spares, const Snapshot& snapshot, const Settings& settings, const History& history,
           const Load& load)
        : spares_(spares),
          snapshot_(snapshot),
          settings_(settings),
          history_(history),
          load_(load),
          credit_bytes_(dying_credit_bytes(snapshot, history, load)) {}

    void relieve(Gauges gauges) {
        const auto returnable_bytes = load_.memory[std::max(gauges)].returnable_bytes;
        Shortage shortage = choose(gauges, returnable_bytes);
        // What the kernel can give back comes before a kill, unless the victims themselves are about to eat it up.
        if (const auto grown_bytes = growth_of(shortage.victims); grown_bytes < returnable_bytes)
            shortage = choose(gauges, grown_bytes);
        if (shortage.need_bytes == 0 || is_left_to_paging(gauges)) return;
        for (const Candidate& victim : shortage.victims) {
            taken_.insert(victim.container);
            for_each_gauge(snapshot_, victim.container->pool, [&](std::size_t gauge) {
                credit_bytes_[gauge] += credit_bytes(*victim.container, gauge, history_, load_);
            });
        }
        shortages.push_back(std::move(shortage));
    }

    std::vector<Shortage> shortages;

private:
    /// `foregone_bytes` of what the kernel could give back are not counted on.
    [[nodiscard]] Shortage choose(Gauges gauges, std::int64_t foregone_bytes) const {
        Shortage shortage;
        for (const auto gauge : gauges) {
            const Gauge& memory = load_.memory[gauge];
            const auto bytes = shortage_bytes(memory) - credit_bytes_[gauge] -
                               std::max<std::int64_t>(0, memory.returnable_bytes - foregone_bytes);
            if (bytes > shortage.need_bytes) shortage = {gauge, bytes};
        }
        if (shortage.need_bytes == 0 || worth_waiting(shortage)) return {};
        Candidates line = line_up_for_memory(snapshot_, history_, shortage.gauge);
        std::erase_if(line, [&](const Candidate& candidate) { return taken_.contains(candidate.container); });
        shortage.victims = pick_victims(line, static_cast<double>(shortage.need_bytes));
        if (std::ranges::none_of(shortage.victims, is_at_fault)) {
            const auto coming_bytes = shortage.need_bytes + recent_growth_bytes(snapshot_, history_, shortage.gauge);
            shortage.victims = prefer_lasting_relief(line, shortage.victims, static_cast<double>(coming_bytes));
        }
        return shortage;
    }

    [[nodiscard]] bool is_left_to_paging(Gauges gauges) const {
        if (!snapshot_.node.has_swap) return false;
        return std::ranges::all_of(gauges, [&](std::size_t gauge) {
            const Gauge& memory = load_.memory[gauge];
            return shortage_bytes(memory) <= 0 ||
                   paging_will_do(spares_[gauge], memory, snapshot_, settings_, history_);
        });
    }

    /// A container whose runtime is about to answer may be the real hog: wait while half the headroom lasts.
    [[nodiscard]] bool worth_waiting(const Shortage& shortage) const {
        const Gauge& memory = load_.memory[shortage.gauge];
        if (memory.excess_bytes > memory.capacity_bytes - memory.used_bytes) return false;
        return std::ranges::any_of(snapshot_.containers, [&](const Container& container) {
            return memory_gain_bytes(container) >= shortage.need_bytes &&
                   container.profile->certainty == Certainty::pending &&
                   counts_on(shortage.gauge, container, snapshot_);
        });
    }

    const std::vector<Spare>& spares_;
    const Snapshot& snapshot_;
    const Settings& settings_;
    const History& history_;
    const Load& load_;
    std::vector<std::int64_t> credit_bytes_;
    std::set<const Container*> taken_;
};

std::string describe(const Load& load, std::size_t gauge) {
    const Gauge& memory = load.memory[gauge];
    std::string who_uses = gauge == host_gauge ? "the host uses" : "containers use";
    if (gauge >= first_pool_gauge) who_uses = fmt::format("the pool {} uses", memory.name);
    const auto cache =
        memory.cache_bytes < mebibyte ? "" : fmt::format(", {} of it as cache in use", memory.cache_bytes / mebibyte);
    return fmt::format("{} {} of {} MiB{}, and the threshold is {} MiB", who_uses, memory.used_bytes / mebibyte,
                       memory.capacity_bytes / mebibyte, cache, (memory.used_bytes - memory.excess_bytes) / mebibyte);
}

}  // namespace

std::vector<Shortage> find_shortages(const std::vector<Spare>& spares, const Snapshot& snapshot,
                                     const Settings& settings, const History& history, const Load& load) {
    if (least_headroom_bytes(load) >= 0) return {};
    Search search(spares, snapshot, settings, history, load);
    for (auto gauge = load.memory.size(); gauge-- > first_pool_gauge;) search.relieve({gauge});
    search.relieve({node_gauge, host_gauge});
    return std::move(search.shortages);
}

void plan_memory(const std::vector<Shortage>& shortages, const Snapshot& snapshot, const Settings& settings,
                 History& history, Plan& plan) {
    const Load& load = plan.load;
    if (is_sample(snapshot.node.trigger)) {
        std::erase_if(history.said_no_memory_victim, [&](const std::string& name) {
            const auto gauge = find_gauge(load, name);
            return !gauge || (gauge == host_gauge ? headroom_bytes(load) : -load.memory[*gauge].excess_bytes) >= 0;
        });
    }
    for (const Shortage& shortage : shortages) {
        const auto explain = [&](Action& action) {
            action.memory_needed_bytes = shortage.need_bytes;
            action.pool = load.memory[shortage.gauge].name;
            action.why = describe(load, shortage.gauge);
        };
        for (const Candidate& victim : shortage.victims)
            explain(begin_ending(*victim.container, Reason::memory, snapshot, settings, history, plan));
        // The node and the host say it once between them.
        const std::string& speaker = load.memory[std::max(shortage.gauge, host_gauge)].name;
        if (shortage.victims.empty() && history.said_no_memory_victim.insert(speaker).second)
            explain(plan.actions.emplace_back());
    }
}

}  // namespace cgwarden::policy
