#include "agent/sampling/holdings.hpp"

#include "cgroup/holdings.hpp"

#include <future>

namespace cgwarden {
namespace {

constexpr std::int64_t least_shared_bytes = policy::mebibyte;
constexpr std::int64_t shortest_pause_ms = 200;
/// A file can be unlinked with no figure moving.
constexpr std::int64_t longest_pause_ms = 60'000;
constexpr std::chrono::milliseconds first_patience{50};

}  // namespace

void Holdings::update(Tracked& tracked, policy::Container& container, std::int64_t surplus_huge_bytes) {
    policy::Usage& usage = container.usage;
    const cgroup::Address& group = tracked.cgroup->reader.address();
    usage.memory_huge_bytes.reset();
    if (container.profile->service_class != policy::Class::opportunistic || !group.mounts->real) return;
    // Pages of the pool go back to the pool, which helps nobody.
    if (surplus_huge_bytes > 0) usage.memory_huge_bytes = std::min(surplus_huge_bytes, cgroup::read_huge_bytes(group));
    if (usage.memory_shared_bytes < least_shared_bytes) {
        usage.memory_shared_own_bytes.reset();
        tracked.inspected_shared_bytes = 0;
    } else if (!tracked.is_signalled()) {
        inspect_shared_memory(tracked, container);
    }
}

void Holdings::inspect_shared_memory(Tracked& tracked, policy::Container& container) {
    const auto shared_bytes = *container.usage.memory_shared_bytes;
    const bool has_moved = std::abs(shared_bytes - tracked.inspected_shared_bytes) >= least_shared_bytes;
    if (tracked.inspecting ||
        tracked.inspected_ms > clock_.now_ms() - (has_moved ? shortest_pause_ms : longest_pause_ms))
        return;
    const bool is_first = !std::exchange(tracked.inspected_ms, clock_.now_ms());
    tracked.inspected_shared_bytes = shared_bytes;
    tracked.inspecting = true;

    const auto promise = std::make_shared<std::promise<std::int64_t>>();
    auto figure = promise->get_future();
    worker_.run([=, this, group = tracked.cgroup->reader.address(), instance = container.instance,
                 in_pod = tracked.cgroup->facts.match.qos != cgroup::Qos::none] {
        const auto bytes = std::min(shared_bytes, cgroup::read_own_shared_bytes(group, in_pod));
        promise->set_value(bytes);
        loop_.post([=, this] {
            is_stuck_ = false;
            found_(instance, bytes);
        });
    });
    // The agent may start in the middle of a shortage, where the very first decision needs the figure.
    if (is_first && !is_stuck_) {
        is_stuck_ = figure.wait_for(first_patience) != std::future_status::ready;
        if (!is_stuck_) container.usage.memory_shared_own_bytes = figure.get();
    }
}

}  // namespace cgwarden
