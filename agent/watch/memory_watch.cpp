#include "agent/watch/memory_watch.hpp"

namespace cgwarden {

void MemoryWatch::aim(const policy::Alert& alert) {
    pace_.aim(alert.levels, sampler_.snapshot(), sampler_.committed_bytes());
    look_ns_ = alert.look_in_ms ? clock_.now_ns() + *alert.look_in_ms * 1'000'000 : policy::Count{};
    sleep();
}

void MemoryWatch::look_soon() {
    // The pause lets news that comes together share one look.
    const auto soon_ns = clock_.now_ns() + 200'000;
    look_ns_ = std::min(soon_ns, look_ns_.value_or(soon_ns));
    sleep();
}

void MemoryWatch::sleep() {
    const auto now_ns = clock_.now_ns();
    wake_ns_ = look_ns_;
    if (const auto sleep_us = pace_.sleep_us(clock_.now_ms(), sampler_.snapshot().node.host_cores))
        wake_ns_ = std::min(now_ns + *sleep_us * 1000, look_ns_.value_or(INT64_MAX));
    if (!wake_ns_) return timer_.cancel();
    timer_.after_us((*wake_ns_ - now_ns + 999) / 1000, [this] { wake(); });
}

void MemoryWatch::wake() {
    if (look_ns_ && look_ns_ <= clock_.now_ns()) return look_();
    sampler_.read_counters(levels());
    if (pace_.calls_for_look(sampler_.snapshot(), sampler_.committed_bytes())) return look_();
    sleep();
}

}  // namespace cgwarden
