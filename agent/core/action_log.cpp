#include "agent/core/action_log.hpp"

#include <algorithm>

namespace cgwarden {
namespace {

constexpr std::size_t most_latest = 20;
constexpr std::size_t most_per_container = 20;
constexpr std::size_t most_gone = 100;

template <class Items, class Item>
void keep_last(Items& items, std::size_t most, Item item) {
    items.push_back(std::move(item));
    if (items.size() > most) items.erase(items.begin());
}

bool is_preemption(const ActionRecord& record) { return !policy::is_ranking(record.action.verb); }

}  // namespace

void ActionLog::note_action(const ActionRecord& record, bool container_is_live) {
    ++totals_[{record.action.verb, record.action.reason, record.outcome.applied}];
    ActionRecord kept = record;
    // An outdated profile need not be kept alive.
    kept.action.profile.reset();
    if (is_preemption(record)) keep_last(latest_, most_latest, kept);
    if (!container_is_live) return;
    // Every container has at least a weight here, and the key already tells whose it is.
    kept.outcome = {{}, {}, {}, record.outcome.applied, record.outcome.error};
    auto& actions = by_instance_[record.action.instance];
    // Weights change with the load, and only the last one explains anything.
    if (!is_preemption(record))
        std::erase_if(actions, [&](const ActionRecord& earlier) { return earlier.action.verb == record.action.verb; });
    keep_last(actions, most_per_container, kept);
}

void ActionLog::note_exit(Gone gone) {
    gone.cgroup.reset();
    if (auto actions = by_instance_.extract(gone.container.instance)) gone.actions = std::move(actions.mapped());
    auto& list = std::ranges::any_of(gone.actions, is_preemption) ? preempted_ : departed_;
    keep_last(list, most_gone, std::move(gone));
}

std::vector<ActionRecord> ActionLog::actions_on(policy::Instance instance) const {
    const auto found = by_instance_.find(instance);
    return found == by_instance_.end() ? std::vector<ActionRecord>{} : found->second;
}

std::vector<const ActionLog::Gone*> ActionLog::gone() const {
    std::vector<const Gone*> all;
    for (const auto* list : {&preempted_, &departed_}) {
        for (const Gone& one : *list) all.push_back(&one);
    }
    std::sort(all.begin(), all.end(),
              [](const Gone* one, const Gone* other) { return one->container.instance > other->container.instance; });
    return all;
}

}  // namespace cgwarden
