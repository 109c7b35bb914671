#include "agent/loop/memory_watch.hpp"

#include "policy/endings.hpp"
#include "policy/load.hpp"
#include "policy/memory.hpp"

#include <algorithm>

namespace cgwarden {
namespace {

using policy::host_gauge;
using policy::mebibyte;
using policy::node_gauge;

/// The host's and the cgroups' counters are each batched per CPU, and drift apart by about this much.
constexpr std::int64_t drift_bytes = 4 * mebibyte;
/// With less room than this, a survey of all containers could itself make the decision late.
constexpr std::int64_t close_bytes = 32 * mebibyte;
constexpr std::int64_t survey_lasts_ms = 50;
constexpr std::int64_t survey_lasts_when_close_ms = 250;
constexpr std::int64_t dying_poll_ms = 10;
constexpr std::int64_t shortest_pause_us = 200;
constexpr int most_hesitations = 4;

}  // namespace

MemoryWatch::MemoryWatch(EventLoop& loop, const Config& config, Inventory& inventory, policy::History& history,
                         Task decide)
    : config_(config), inventory_(inventory), history_(history), decide_(std::move(decide)), timer_(loop) {}

void MemoryWatch::rebase() {
    // A sweep takes time, in which the fastest growers have moved on.
    if (levels_) inventory_.reread(inventory_.movers());
    committed_bytes_ = inventory_.read_host().committed_bytes;
    outside_at_survey_bytes_ = outside_bytes();
    surveyed_ms_ = monotonic_ms();
}

bool MemoryWatch::may_have_missed_growth() {
    const auto growth_bytes = outside_at_survey_bytes_ - least_outside_bytes_;
    const bool matters = growth_bytes > std::max(drift_bytes, policy::headroom_bytes(load_) / 64);
    if (matters || growth_bytes < 0) least_outside_bytes_ = outside_at_survey_bytes_;
    return matters;
}

std::int64_t MemoryWatch::outside_bytes() const {
    auto bytes = committed_bytes_;
    for (const policy::Container& container : inventory_.snapshot().containers) bytes -= policy::used_bytes(container);
    return bytes;
}

policy::Load MemoryWatch::measure_now() {
    policy::Snapshot& snapshot = inventory_.snapshot();
    snapshot.node.monotonic_ms = monotonic_ms();
    policy::follow_endings(snapshot, config_.policy, history_);
    return policy::measure_load(snapshot, config_.policy, history_);
}

policy::Candidates MemoryWatch::victims() {
    return policy::memory_victims(inventory_.snapshot(), history_, measure_now());
}

void MemoryWatch::confirm_victims() {
    std::set<policy::Instance> fresh;
    while (true) {
        std::vector<policy::Instance> stale;
        for (const auto& victim : victims()) {
            if (fresh.insert(victim.container->instance).second) stale.push_back(victim.container->instance);
        }
        if (stale.empty()) return;
        inventory_.reread(stale);
    }
}

void MemoryWatch::aim(const policy::Load& load) {
    load_ = load;
    levels_ = policy::levels_to_watch(inventory_.snapshot(), history_, load);
    growth_bytes_ = 0;
    decided_ms_ = monotonic_ms();
    look_is_due_ = false;
    if (!levels_) return timer_.cancel();
    room_when_aimed_bytes_ = room_bytes();
    sleep();
}

std::int64_t MemoryWatch::room_bytes() const {
    const policy::Node& node = inventory_.snapshot().node;
    const auto node_room = (*levels_)[node_gauge] - load_.memory[node_gauge].used_bytes - growth_bytes_;
    if (!node.host_memory_bytes || !node.host_memory_available_bytes) return node_room;
    const auto host_used = *node.host_memory_bytes - *node.host_memory_available_bytes - load_.on_paper_bytes;
    return std::min(node_room, (*levels_)[host_gauge] - host_used);
}

std::vector<policy::Instance> MemoryWatch::dying() const {
    std::vector<policy::Instance> instances;
    const auto now_ms = monotonic_ms();
    for (const auto& [instance, ending] : history_.endings) {
        if (!ending.on_paper && now_ms - ending.killed_ms.value_or(now_ms) <= policy::dying_bound_ms + dying_poll_ms)
            instances.push_back(instance);
    }
    return instances;
}

void MemoryWatch::sleep() {
    const auto room = room_bytes();
    auto beyond_level_bytes = load_.memory[node_gauge].capacity_bytes - (*levels_)[node_gauge];
    if (const auto host_bytes = load_.memory[host_gauge].capacity_bytes)
        beyond_level_bytes = std::min(beyond_level_bytes, host_bytes - (*levels_)[host_gauge]);
    auto sleep_us = pace_.sleep_us(monotonic_ms(), committed_bytes_, {room, room + beyond_level_bytes},
                                   inventory_.snapshot().node.host_cores);
    if (!dying().empty()) sleep_us = std::min(sleep_us, dying_poll_ms * 1000);
    timer_.after_us(sleep_us, [this] { look(); });
}

void MemoryWatch::look_soon() {
    if (std::exchange(look_is_due_, true)) return;
    timer_.after_us(shortest_pause_us, [this] { look(); });
}

void MemoryWatch::note_candidate() {
    // Under the threshold a newcomer changes no decision, and only has to be watched from now on.
    if (policy::headroom_bytes(load_) <= 0) return look_soon();
    if (levels_) return;
    levels_.emplace();
    for (const auto gauge : policy::both_gauges)
        (*levels_)[gauge] = load_.memory[gauge].used_bytes - load_.memory[gauge].excess_bytes;
    room_when_aimed_bytes_ = policy::headroom_bytes(load_);
    timer_.after_us(shortest_pause_us, [this] { look(); });
}

void MemoryWatch::look() {
    const auto committed_before = std::exchange(committed_bytes_, inventory_.read_host().committed_bytes);
    growth_bytes_ += std::max<std::int64_t>(0, committed_bytes_ - committed_before);
    if (!levels_) return refresh_and_decide();

    // Looking each time that half of the room is gone finds the growers while there is still time to search.
    const auto room = room_bytes();
    const bool room_halved = room <= room_when_aimed_bytes_ / 2 && room_when_aimed_bytes_ > 2 * drift_bytes;
    const bool dying_are_due = monotonic_ms() - decided_ms_ >= dying_poll_ms && !dying().empty();
    if (room < 0 || room_halved || dying_are_due || look_is_due_) return refresh_and_decide();
    sleep();
}

void MemoryWatch::refresh_and_decide() {
    const bool pressed = levels_ && room_bytes() <= room_when_aimed_bytes_ / 2;
    const bool close = levels_ && room_bytes() < close_bytes;
    inventory_.reread(dying());
    if (pressed || close) {
        inventory_.catch_up();
        inventory_.reread(inventory_.movers());
    }
    committed_bytes_ = inventory_.read_host().committed_bytes;

    // If those few do not account for the signal, somebody else has moved.
    auto unexplained_bytes = outside_bytes() - outside_at_survey_bytes_;
    const auto tolerance_bytes =
        pressed || close ? drift_bytes : std::max(drift_bytes, policy::headroom_bytes(load_) / 4);
    const bool survey_is_old = monotonic_ms() - surveyed_ms_ > (close ? survey_lasts_when_close_ms : survey_lasts_ms);
    if (std::abs(unexplained_bytes) > tolerance_bytes || (pressed && survey_is_old) ||
        hesitations_ >= most_hesitations) {
        inventory_.survey(false);
        rebase();
        unexplained_bytes = 0;
    }
    confirm_victims();

    // An excess so small that an unread container's shrinking would explain it gets another look.
    const policy::Load load = measure_now();
    const auto excess_bytes = load.memory[node_gauge].excess_bytes;
    const bool doubtful =
        excess_bytes > 0 && excess_bytes + unexplained_bytes <= 0 && load.memory[host_gauge].excess_bytes <= 0;
    hesitations_ = doubtful ? hesitations_ + 1 : 0;
    if (!doubtful) return decide_();
    look_is_due_ = false;
    look_soon();
}

}  // namespace cgwarden
