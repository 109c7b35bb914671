#include "agent/control/casebook.hpp"

#include <algorithm>
#include <functional>

namespace cgwarden {
namespace {

constexpr std::size_t most_latest = 20;
constexpr std::size_t most_per_container = 20;
constexpr std::size_t most_closed = 100;

template <class Items, class Item>
void keep_last(Items& items, std::size_t most, Item item) {
    items.push_back(std::move(item));
    if (items.size() > most) items.erase(items.begin());
}

bool is_preemption(const ActionRecord& record) { return record.action.verb != policy::Verb::set_weight; }

}  // namespace

void Casebook::note_action(const ActionRecord& record, bool container_is_live) {
    ++totals_[{record.action.verb, record.action.reason, record.outcome.applied}];
    ActionRecord kept = record;
    // An outdated profile need not be kept alive.
    kept.action.profile.reset();
    if (is_preemption(record)) keep_last(latest_, most_latest, kept);
    if (!container_is_live) return;
    // Every container has at least a weight here, and the case already tells whose it is.
    kept.outcome = {{}, {}, {}, record.outcome.applied, record.outcome.error};
    auto& actions = open_[record.action.instance];
    // Weights change with the load, and only the last one explains anything.
    if (!is_preemption(record)) std::erase_if(actions, std::not_fn(is_preemption));
    keep_last(actions, most_per_container, kept);
}

void Casebook::note_exit(Closed closed) {
    if (auto actions = open_.extract(closed.container.instance)) closed.actions = std::move(actions.mapped());
    auto& shelf = std::ranges::any_of(closed.actions, is_preemption) ? preempted_ : departed_;
    keep_last(shelf, most_closed, std::move(closed));
}

std::vector<ActionRecord> Casebook::actions_on(policy::Instance instance) const {
    const auto found = open_.find(instance);
    return found == open_.end() ? std::vector<ActionRecord>{} : found->second;
}

std::vector<const Casebook::Closed*> Casebook::closed() const {
    std::vector<const Closed*> all;
    for (const auto* shelf : {&preempted_, &departed_}) {
        for (const Closed& one : *shelf) all.push_back(&one);
    }
    std::sort(all.begin(), all.end(), [](const Closed* one, const Closed* other) {
        return one->container.instance > other->container.instance;
    });
    return all;
}

}  // namespace cgwarden
