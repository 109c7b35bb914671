// The callers who wait in `admit` for the engine's ruling.
#pragma once

#include "agent/base/event_loop.hpp"
#include "agent/records/fields.hpp"

namespace cgwarden {

inline constexpr std::size_t most_waiting_callers = 256;

class Callers {
public:
    using Respond = std::function<void(const Reply&)>;

    /// `review` must have the engine judge the demands, and end with `answer`.
    Callers(EventLoop& loop, const Clock& clock, const policy::Settings& settings, Task review)
        : clock_(clock), settings_(settings), review_(std::move(review)), timer_(loop) {}

    /// Returns the ticket. `respond` is called once, later, unless that is withdrawn first. Throws if it cannot wait.
    std::int64_t add(policy::Demand demand, std::int64_t wait_ms, Respond respond);
    void withdraw(std::int64_t ticket);

    [[nodiscard]] std::vector<policy::Demand> demands() const;
    void answer(const std::vector<policy::Ruling>& rulings);
    void review_soon();

private:
    struct Caller {
        policy::Demand demand;
        std::int64_t until_ms;
        Respond respond;
    };

    const Clock& clock_;
    const policy::Settings& settings_;
    Task review_;
    Timer timer_;
    std::map<std::int64_t, Caller> by_ticket_;
    std::int64_t last_ticket_ = 0;
    bool review_is_due_ = false;
};

}  // namespace cgwarden
