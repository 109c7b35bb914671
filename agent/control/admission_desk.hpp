// The callers who wait in `admit`, and the leases of those who have been served.
#pragma once

#include "agent/config/config.hpp"
#include "agent/loop/event_loop.hpp"
#include "agent/records/fields.hpp"
#include "policy/history.hpp"

#include <list>

namespace cgwarden {

/// Keeps the snapshot's demands up to date.
class AdmissionDesk {
public:
    using Ticket = std::int64_t;
    using Respond = std::function<void(const Reply&)>;

    /// `refresh` brings the snapshot's containers up to date before a judgement between samples.
    AdmissionDesk(EventLoop& loop, const Config& config, policy::Snapshot& snapshot, const policy::History& history,
                  Task refresh);

    /// `respond` is called once, later, unless the ticket is withdrawn first.
    Ticket ask(const policy::Demand& demand, std::int64_t wait_ms, Respond respond);
    void withdraw(Ticket ticket);

    /// Lets a container that has just arrived, or just become known, take its lease over.
    void greet(const policy::Container& container);

    /// Grants what fits, and turns away those whose time is up.
    void review();
    void review_soon();

private:
    struct Entry {
        Ticket ticket;
        policy::Demand demand;
        std::int64_t until_ms;
        Respond respond;
        /// Only containers that came after the grant can be the ones it was for.
        policy::Instance last_instance_before = 0;
    };

    void publish();
    [[nodiscard]] std::int64_t warming_bytes() const;

    const Config& config_;
    policy::Snapshot& snapshot_;
    const policy::History& history_;
    Task refresh_;
    Timer timer_;
    std::list<Entry> entries_;
    /// Containers that have taken a lease over, and until when they may still be growing into it.
    std::map<policy::Instance, std::int64_t> warming_until_ms_;
    Ticket last_ticket_ = 0;
    policy::Instance last_instance_ = 0;
    bool review_is_due_ = false;
};

}  // namespace cgwarden
