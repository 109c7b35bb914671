#include "policy/queues/apps.hpp"

#include "policy/endings.hpp"
#include "policy/victims.hpp"

#include <algorithm>
#include <unordered_map>

namespace cgwarden::policy {

const Container* App::give_up_next() {
    const Container* next = movable.back();
    movable.pop_back();
    movable_bytes -= allocated_bytes(*next);
    return next;
}

std::vector<App> apps_of(const QueueUsage& usage, const History& history) {
    std::vector<App> apps;
    std::unordered_map<std::string_view, std::size_t> index_by_name;
    const auto join = [&](std::string_view name, std::string_view user, std::int64_t priority) -> App& {
        const auto index = name.empty() ? apps.size() : index_by_name.emplace(name, apps.size()).first->second;
        if (index == apps.size()) apps.emplace_back().priority = priority;
        App& app = apps[index];
        app.priority = std::max(app.priority, priority);
        if (app.user.empty()) app.user = user;
        return app;
    };
    for (const Container* container : usage.containers) {
        if (is_credited(*container, history)) continue;
        App& app = join(container->profile->app, container->profile->user, container->profile->priority);
        if (app.oldest == nullptr || is_newer(*app.oldest, *container)) app.oldest = container;
        const bool movable = may_be_victim(*container, history) && allocated_bytes(*container) > 0;
        (movable ? app.movable_bytes : app.fixed_bytes) += allocated_bytes(*container);
        if (movable) app.movable.push_back(container);
    }
    for (const Demand* demand : usage.demands) {
        App& app = join(demand->app, demand->user, demand->priority);
        (demand->granted ? app.fixed_bytes : app.pending_bytes) += demand->total_bytes();
    }
    for (App& app : apps) {
        std::sort(app.movable.begin(), app.movable.end(), [](const Container* one, const Container* other) {
            const auto lead = one->profile->priority - other->profile->priority;
            return lead != 0 ? lead > 0 : is_newer(*other, *one);
        });
    }
    std::stable_sort(apps.begin(), apps.end(), [](const App& one, const App& other) {
        if (one.priority != other.priority) return one.priority > other.priority;
        return one.oldest != nullptr && (other.oldest == nullptr || is_newer(*other.oldest, *one.oldest));
    });
    return apps;
}

}  // namespace cgwarden::policy
