#include "agent/sampling/visitors.hpp"

#include "cgroup/members.hpp"
#include "cgroup/process.hpp"

namespace cgwarden {
namespace {

constexpr std::int64_t look_period_ms = 200;
/// Signals to stop go to the oldest process, and visitors are among the newest.
constexpr std::size_t processes_at_each_end = 32;

bool is_awaited(const cgroup::Address& group, cgroup::Runtime runtime, std::optional<std::vector<pid_t>>& residents) {
    const auto members = cgroup::list_frozen(group);
    if (!members) return false;
    if (!residents) residents = members;
    int from_outside = 0;
    for (std::size_t index = 0; index < members->size(); ++index) {
        if (index >= processes_at_each_end && index + processes_at_each_end < members->size()) continue;
        const pid_t pid = (*members)[index];
        const cgroup::ProcessStatus status = cgroup::read_process_status(pid);
        if (status.is_told_to_stop) return true;
        if (!status.parent || std::ranges::binary_search(*members, *status.parent)) continue;
        // In a container all but the first process descend from it, unless somebody has entered.
        if (!std::ranges::binary_search(*residents, pid) || (++from_outside > 1 && cgroup::has_one_init(runtime)))
            return true;
    }
    return false;
}

}  // namespace

void Visitors::follow(const std::vector<const ContainerCgroup*>& paused) {
    const bool is_due = unanswered_ == 0 && clock_.now_ms() >= due_ms_;
    if (is_due) due_ms_ = clock_.now_ms() + look_period_ms;
    auto known = std::exchange(residents_, {});
    for (const ContainerCgroup* container : paused) {
        Residents& residents = residents_[container->instance] = known[container->instance];
        if (residents && !is_due) continue;
        if (!residents) residents = std::make_shared<Residents::element_type>();
        ++unanswered_;
        worker_.run([=, this, group = container->reader.address(), runtime = container->facts.match.runtime,
                     instance = container->instance] {
            loop_.post([=, this, found = is_awaited(group, runtime, *residents)] {
                --unanswered_;
                if (found) found_(instance);
            });
        });
    }
}

}  // namespace cgwarden
