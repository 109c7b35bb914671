// Preemption inside one queue, by app priority and by user limit.
#pragma once

#include "policy/queues/apps.hpp"

namespace cgwarden::policy {

/// What may still be taken in this round.
class RoundBudget {
public:
    explicit RoundBudget(std::int64_t bytes) : left_bytes_(bytes) {}

    /// On one node most containers are larger than the budget, so the round's first victim always fits.
    [[nodiscard]] bool allows(const Container& victim) const {
        return untouched_ || allocated_bytes(victim) <= left_bytes_;
    }
    [[nodiscard]] std::int64_t left_bytes() const { return std::max<std::int64_t>(0, left_bytes_); }

    void spend(const Container& victim) {
        untouched_ = false;
        left_bytes_ -= allocated_bytes(victim);
    }

private:
    std::int64_t left_bytes_;
    bool untouched_ = true;
};

/// What a queue loses already.
struct Leaving {
    std::int64_t dying_bytes = 0;
    std::int64_t owed_bytes = 0;  ///< To other queues, in this round.
};

[[nodiscard]] std::vector<const Container*> victims_within(const Queue& queue, const QueueUsage& usage,
                                                           std::vector<App>& apps, Leaving leaving,
                                                           const Settings& settings, RoundBudget& budget);

}  // namespace cgwarden::policy
