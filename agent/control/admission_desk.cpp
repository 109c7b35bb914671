#include "agent/control/admission_desk.hpp"

#include "agent/text/errors.hpp"
#include "agent/text/units.hpp"
#include "policy/admission.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace cgwarden {

AdmissionDesk::AdmissionDesk(EventLoop& loop, const Config& config, policy::Snapshot& snapshot,
                             const policy::History& history, Task refresh)
    : config_(config), snapshot_(snapshot), history_(history), refresh_(std::move(refresh)), timer_(loop) {}

AdmissionDesk::Ticket AdmissionDesk::ask(const policy::Demand& demand, std::int64_t wait_ms, Respond respond) {
    if (!demand.queue.empty() && !config_.policy.queues.find_leaf(demand.queue)) {
        throw InputError(fmt::format("there is no leaf queue \"{}\"; `cgwarden queues` lists them", demand.queue));
    }
    entries_.push_back({++last_ticket_, demand, monotonic_ms() + wait_ms, std::move(respond)});
    entries_.back().demand.granted = false;
    review_soon();
    return last_ticket_;
}

void AdmissionDesk::withdraw(Ticket ticket) {
    if (entries_.remove_if([&](const Entry& entry) { return entry.ticket == ticket && !entry.demand.granted; }) == 0)
        return;
    publish();
    review_soon();
}

void AdmissionDesk::greet(const policy::Container& container) {
    last_instance_ = std::max(last_instance_, container.instance);
    if (container.profile->certainty == policy::Certainty::pending || warming_until_ms_.contains(container.instance))
        return;
    const auto lease = std::ranges::find_if(entries_, [&](const Entry& entry) {
        return entry.demand.granted && container.instance > entry.last_instance_before &&
               policy::redeems(*container.profile, entry.demand, config_.policy);
    });
    if (lease == entries_.end()) return;
    warming_until_ms_[container.instance] = monotonic_ms() + config_.lease_ms;
    if (--lease->demand.count == 0) entries_.erase(lease);
    review_soon();
    // Until that review the snapshot must not count the room twice.
    publish();
}

void AdmissionDesk::publish() {
    snapshot_.demands.clear();
    const auto now_ms = monotonic_ms();
    for (const Entry& entry : entries_) {
        policy::Demand& demand = snapshot_.demands.emplace_back(entry.demand);
        demand.wait_ms = demand.granted ? policy::Count{} : std::max<std::int64_t>(0, entry.until_ms - now_ms);
    }
    snapshot_.warming_bytes = entries_.empty() ? 0 : warming_bytes();
}

std::int64_t AdmissionDesk::warming_bytes() const {
    std::int64_t bytes = 0;
    for (const policy::Container& container : snapshot_.containers) {
        if (warming_until_ms_.contains(container.instance))
            bytes += std::max<std::int64_t>(0, policy::allocated_bytes(container) - policy::used_bytes(container));
    }
    return bytes;
}

void AdmissionDesk::review_soon() {
    if (entries_.empty() || std::exchange(review_is_due_, true)) return;
    timer_.after_us(0, [this] {
        refresh_();
        review();
    });
}

void AdmissionDesk::review() {
    review_is_due_ = false;
    const auto now_ms = monotonic_ms();
    std::erase_if(warming_until_ms_, [&](const auto& warming) { return warming.second <= now_ms; });
    entries_.remove_if([&](const Entry& entry) { return entry.demand.granted && entry.until_ms <= now_ms; });
    publish();
    if (std::ranges::all_of(snapshot_.demands, &policy::Demand::granted)) return;

    using Kind = policy::Verdict::Kind;
    const auto verdicts = policy::judge_demands(snapshot_, config_.policy, history_);
    policy::Count next_deadline_ms;
    auto entry = entries_.begin();
    for (const policy::Verdict& verdict : verdicts) {
        const auto current = entry++;
        policy::Demand& demand = current->demand;
        if (demand.granted) continue;
        const auto amount = format_size(demand.total_bytes());
        if (verdict.kind == Kind::grant) {
            demand.granted = true;
            current->until_ms = now_ms + config_.lease_ms;
            current->last_instance_before = last_instance_;
            std::exchange(current->respond, {})(
                {exit_done, fmt::format("granted {}, held for {}", amount, format_duration(config_.lease_ms))});
        } else if (verdict.kind == Kind::never || current->until_ms <= now_ms) {
            current->respond({exit_no_room, fmt::format("no room for {}: {}", amount, verdict.why_not)});
            entries_.erase(current);
        } else {
            demand.takes_from_queues = verdict.takes_from_queues;
            next_deadline_ms = std::min(current->until_ms, next_deadline_ms.value_or(current->until_ms));
        }
    }
    publish();
    if (next_deadline_ms) timer_.after_ms(*next_deadline_ms - now_ms, [this] { review_soon(); });
}

}  // namespace cgwarden
