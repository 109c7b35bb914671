#include "policy/queues/forecast.hpp"

#include "policy/admission.hpp"
#include "policy/endings.hpp"
#include "policy/load.hpp"
#include "policy/pools.hpp"
#include "policy/queues/round.hpp"

#include <algorithm>
#include <functional>
#include <set>

namespace cgwarden::policy {
namespace {

/// Bounds the cost. A demand that needs more rounds than this is too uncertain to end anybody for.
constexpr int most_rounds = 64;

/// The node as it would be after some rounds that serve only the chosen demands.
class Future {
public:
    Future(const Snapshot& snapshot, const Settings& settings, const History& history, std::set<std::size_t> hopeful)
        : settings_(settings),
          history_(history),
          future_{snapshot.node, snapshot.containers, snapshot.pools, {}, {}},
          shown_(history.bookings),
          demands_(history.bookings.demands),
          unmet_(std::move(hopeful)) {
        remove([&](const Container& container) {
            return is_credited(container, history) || history.ended_in_simulation(container.instance);
        });
    }

    /// Returns the hopeful demands that are not met.
    std::set<std::size_t> play() {
        std::int64_t elapsed_ms = 0;
        grant_what_fits(0);
        for (int round = 0; round < most_rounds && anybody_waits_past(elapsed_ms); ++round) {
            show_demands([&](std::size_t index) { return unmet_.contains(index); });
            std::set<Instance> victims;
            std::int64_t warning_ms = 0;
            std::int64_t ending_ms = 0;
            for (const Selection& selection : select_round(future_, shown_.demands, settings_, history_)) {
                ending_ms = std::max(ending_ms, ending_takes_ms(settings_, *selection.container->profile));
                victims.insert(selection.container->instance);
                warning_ms = std::max(warning_ms, warning_left_ms(selection.container->instance, round));
            }
            if (victims.empty()) break;
            remove([&](const Container& container) { return victims.contains(container.instance); });
            elapsed_ms += warning_ms;
            grant_what_fits(elapsed_ms + ending_ms);
        }
        return unmet_;
    }

private:
    [[nodiscard]] bool waits_past(std::size_t index, std::int64_t ms) const {
        return demands_[index].wait_ms.value_or(ms) >= ms;
    }
    [[nodiscard]] bool anybody_waits_past(std::int64_t ms) const {
        return std::ranges::any_of(unmet_, [&](std::size_t index) { return waits_past(index, ms); });
    }

    /// A warning is given at one sample, and followed up at the first one after it has run out.
    [[nodiscard]] std::int64_t warning_left_ms(Instance victim, int round) const {
        const auto warning_ms = settings_.queue_preemption.warning_ms + settings_.interval_ms;
        if (round > 0) return warning_ms + settings_.interval_ms;
        const auto warned = history_.warned_ms.find(victim);
        // The spare interval is given up once the warning is out, so that a late sample does not undo the forecast.
        if (warned == history_.warned_ms.end()) return warning_ms + settings_.interval_ms;
        return std::max<std::int64_t>(0, warned->second + warning_ms - future_.node.monotonic_ms);
    }

    void remove(const std::function<bool(const Container&)>& goes) {
        std::erase_if(future_.containers, [&](const Container& container) {
            if (!goes(container)) return false;
            if (auto& available_bytes = future_.node.host_memory_available_bytes)
                *available_bytes += memory_gain_bytes(container);
            for_each_pool(future_.pools, container.pool, [&](std::size_t pool) {
                if (auto& held = future_.pools[pool].memory_unreclaimable_bytes)
                    *held -= memory_gain_bytes(container, first_pool_gauge + pool);
            });
            return true;
        });
    }

    /// Leases are always shown. Returns the index of each demand that is.
    std::vector<std::size_t> show_demands(const std::function<bool(std::size_t)>& is_shown) {
        std::vector<std::size_t> shown;
        shown_.demands.clear();
        for (std::size_t index = 0; index < demands_.size(); ++index) {
            if (!demands_[index].granted && !is_shown(index)) continue;
            shown.push_back(index);
            shown_.demands.push_back(demands_[index]);
        }
        return shown;
    }

    void grant_what_fits(std::int64_t after_ms) {
        // Every caller holds a place in line, hopeful or not.
        const auto callers = show_demands([&](std::size_t index) { return demands_[index].wait_ms.has_value(); });
        const auto verdicts = callers.empty() ? std::vector<Verdict>{} : judge_demands(future_, shown_, settings_, {});
        for (std::size_t place = 0; place < callers.size(); ++place) {
            const auto index = callers[place];
            if (verdicts[place].kind != Verdict::Kind::grant || !waits_past(index, after_ms)) continue;
            demands_[index].granted = true;
            unmet_.erase(index);
        }
        // Separate launches gain from room for any one of them.
        const auto room_bytes = unbooked_bytes(measure_queues(future_, shown_.demands, settings_, {}), future_.node);
        std::erase_if(unmet_, [&](std::size_t index) {
            return !demands_[index].wait_ms && demands_[index].memory_bytes <= room_bytes;
        });
    }

    const Settings& settings_;
    const History& history_;
    Snapshot future_;
    Bookings shown_;
    std::vector<Demand> demands_;
    std::set<std::size_t> unmet_;
};

}  // namespace

std::vector<Demand> demands_worth_serving(const Snapshot& snapshot, const Settings& settings, const History& history) {
    const std::vector<Demand>& demands = history.bookings.demands;
    const auto waits_in_queue = [&](const Demand& demand) {
        return !demand.granted && settings.queues.find_leaf(demand.queue);
    };
    std::set<std::size_t> hopeful;
    for (std::size_t index = 0; index < demands.size(); ++index) {
        if (waits_in_queue(demands[index])) hopeful.insert(index);
    }
    // Dropping a demand changes the rounds for the others, so they are played until all who are left get their room.
    while (!hopeful.empty()) {
        const auto unmet = Future(snapshot, settings, history, hopeful).play();
        if (unmet.empty()) break;
        for (const auto index : unmet) hopeful.erase(index);
    }
    std::vector<Demand> served;
    for (std::size_t index = 0; index < demands.size(); ++index) {
        if (hopeful.contains(index) || !waits_in_queue(demands[index])) served.push_back(demands[index]);
    }
    return served;
}

}  // namespace cgwarden::policy
