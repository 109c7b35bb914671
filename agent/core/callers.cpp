#include "agent/core/callers.hpp"

#include "agent/base/errors.hpp"
#include "agent/base/units.hpp"
#include "cgroup/descriptors.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace cgwarden {

std::int64_t Callers::add(policy::Demand demand, std::int64_t wait_ms, Respond respond) {
    if (!demand.queue.empty() && !settings_.queues.find_leaf(demand.queue))
        throw InputError(fmt::format("there is no leaf queue \"{}\"; `cgwarden queues` lists them", demand.queue));
    if (by_ticket_.size() >= cgroup::connections_allowed(most_waiting_callers))
        throw std::runtime_error(fmt::format("the agent already has {} callers waiting", by_ticket_.size()));
    demand.granted = false;
    demand.lease_left_ms.reset();
    demand.ticket = ++last_ticket_;
    by_ticket_.emplace(last_ticket_, Caller{std::move(demand), clock_.now_ms() + wait_ms, std::move(respond)});
    review_soon();
    return last_ticket_;
}

void Callers::withdraw(std::int64_t ticket) {
    if (by_ticket_.erase(ticket) > 0) review_soon();
}

std::vector<policy::Demand> Callers::demands() const {
    std::vector<policy::Demand> all;
    for (const auto& [ticket, caller] : by_ticket_)
        all.emplace_back(caller.demand).wait_ms = std::max<std::int64_t>(0, caller.until_ms - clock_.now_ms());
    return all;
}

void Callers::review_soon() {
    if (!std::exchange(review_is_due_, true)) timer_.after_us(0, review_);
}

void Callers::answer(const std::vector<policy::Ruling>& rulings) {
    for (const auto& [demand, why_not] : rulings) {
        const auto amount = format_size(demand.total_bytes());
        const auto grant = demand.is_dry_run
                               ? fmt::format("{} would be granted", amount)
                               : fmt::format("granted {}, held for {}", amount, format_duration(settings_.lease_ms));
        by_ticket_.extract(*demand.ticket)
            .mapped()
            .respond(demand.granted ? Reply{exit_done, grant}
                                    : Reply{exit_no_room, fmt::format("no room for {}: {}", amount, why_not)});
    }
    review_is_due_ = false;
    if (by_ticket_.empty()) return timer_.cancel();
    const auto first =
        std::ranges::min_element(by_ticket_, {}, [](const auto& entry) { return entry.second.until_ms; });
    timer_.after_ms(first->second.until_ms - clock_.now_ms(), review_);
}

}  // namespace cgwarden
