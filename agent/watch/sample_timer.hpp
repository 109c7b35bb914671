// Says "sample now" at each interval. Missed samples are skipped, not made up for.
#pragma once

#include "agent/base/event_loop.hpp"

namespace cgwarden {

class SampleTimer {
public:
    /// Gets the length of the interval that has ended, and whether whole intervals were missed before it.
    using Due = std::function<void(std::int64_t interval_ms, bool after_gap)>;

    SampleTimer(EventLoop& loop, const Clock& clock, const std::int64_t& interval_ms, Due due)
        : clock_(clock), interval_ms_(interval_ms), due_(std::move(due)), timer_(loop) {}

    /// Has no effect if a sample is due before then, so a storm of reloads cannot put sampling off.
    void sample_within_ms(std::int64_t delay_ms) {
        if (!due_ns_ || clock_.now_ns() + delay_ms * 1'000'000 < due_ns_) arm(clock_.now_ns(), delay_ms);
    }

private:
    void arm(std::int64_t from_ns, std::int64_t delay_ms) {
        due_ns_ = from_ns + delay_ms * 1'000'000;
        timer_.after_us((*due_ns_ - clock_.now_ns()) / 1000, [this, delay_ms] {
            const auto missed = (clock_.now_ns() - *due_ns_) / (interval_ms_ * 1'000'000);
            arm(missed > 0 ? clock_.now_ns() : *due_ns_, interval_ms_);
            due_(delay_ms, missed >= 2);
        });
    }

    const Clock& clock_;
    const std::int64_t& interval_ms_;
    Due due_;
    Timer timer_;
    std::optional<std::int64_t> due_ns_;
};

}  // namespace cgwarden
