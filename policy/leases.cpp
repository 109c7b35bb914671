#include "policy/leases.hpp"

#include "policy/admission.hpp"

#include <algorithm>

namespace cgwarden::policy {
namespace {

/// Whether a container is the launch that the lease was granted for.
bool redeems(const Container& container, const Lease& lease, const Settings& settings) {
    if (container.instance <= lease.last_instance_before) return false;
    const Profile& profile = *container.profile;
    const Demand& demand = lease.demand;
    if (profile.certainty == Certainty::pending || profile.service_class != demand.service_class) return false;
    if (settings.queues.find_leaf(profile.queue) != settings.queues.find_leaf(demand.queue)) return false;
    if (profile.memory_request_bytes && !profile.app.empty() && !demand.app.empty()) return profile.app == demand.app;
    // The kernel rounds limits to pages.
    return std::abs(profile.memory_request_bytes.value_or(0) - demand.memory_bytes) < mebibyte;
}

void redeem_leases(const Snapshot& snapshot, const Settings& settings, History& history) {
    const auto now_ms = snapshot.node.monotonic_ms;
    auto& warming_until_ms = history.bookings.warming_until_ms;
    std::erase_if(warming_until_ms, [&](const auto& warming) { return warming.second <= now_ms; });
    std::erase_if(history.leases, [&](const Lease& lease) { return lease.until_ms <= now_ms; });
    for (const Container& container : snapshot.containers) {
        if (history.leases.empty()) return;
        if (warming_until_ms.contains(container.instance)) continue;
        const auto lease =
            std::ranges::find_if(history.leases, [&](const Lease& one) { return redeems(container, one, settings); });
        if (lease == history.leases.end()) continue;
        warming_until_ms[container.instance] = now_ms + settings.lease_ms;
        if (--lease->demand.count == 0) history.leases.erase(lease);
    }
}

/// A replay goes on showing a caller whom the recorded run kept waiting.
void list_demands(const Snapshot& snapshot, History& history) {
    auto& demands = history.bookings.demands = {};
    for (const Lease& lease : history.leases)
        demands.emplace_back(lease.demand).lease_left_ms = lease.until_ms - snapshot.node.monotonic_ms;
    auto answered = std::exchange(history.answered_tickets, {});
    for (const Demand& demand : snapshot.demands) {
        if (demand.ticket && answered.contains(*demand.ticket)) {
            history.answered_tickets.insert(*demand.ticket);
        } else {
            demands.push_back(demand);
        }
    }
}

}  // namespace

void plan_admissions(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan) {
    redeem_leases(snapshot, settings, history);
    list_demands(snapshot, history);
    plan.demands = history.bookings.demands;
    // With no wait there is no caller to answer.
    if (std::ranges::none_of(plan.demands, [](const Demand& demand) { return demand.wait_ms.has_value(); })) return;

    const auto verdicts = judge_demands(snapshot, history.bookings, settings, history);
    const auto newest = std::ranges::max_element(snapshot.containers, {}, &Container::instance);
    auto& staying = history.bookings.demands = {};
    for (std::size_t index = 0; index < verdicts.size(); ++index) {
        const Verdict& verdict = verdicts[index];
        const bool is_caller = !plan.demands[index].granted && plan.demands[index].wait_ms;
        if (is_caller) plan.demands[index].takes_from_queues = verdict.takes_from_queues;
        Demand demand = plan.demands[index];
        const bool is_granted = is_caller && verdict.kind == Verdict::Kind::grant;
        const bool is_refused =
            is_caller && !is_granted && (verdict.kind == Verdict::Kind::never || demand.wait_ms == 0);
        if (is_granted) {
            demand.granted = true;
            demand.wait_ms.reset();
            if (!demand.is_dry_run) demand.lease_left_ms = settings.lease_ms;
        }
        if (!is_refused && !demand.is_dry_run) staying.push_back(demand);
        if (!demand.ticket || (!is_granted && !is_refused)) continue;
        history.answered_tickets.insert(*demand.ticket);
        plan.rulings.push_back({demand, verdict.why_not});
        if (is_granted && !demand.is_dry_run) {
            history.leases.push_back({demand, snapshot.node.monotonic_ms + settings.lease_ms,
                                      newest == snapshot.containers.end() ? 0 : newest->instance});
        }
    }
}

}  // namespace cgwarden::policy
