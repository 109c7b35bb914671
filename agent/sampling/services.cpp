#include "agent/sampling/services.hpp"

#include "policy/overview.hpp"

namespace cgwarden {
namespace {

using policy::Usage;

template <class Figure>
void take_away(std::optional<Figure>& whole, const std::optional<Figure>& part) {
    if (whole && part) whole = std::max<Figure>(0, *whole - *part);
}

void take_away(Usage& whole, const Usage& part) {
    for (const auto figure :
         {&Usage::memory_usage_bytes, &Usage::memory_working_set_bytes, &Usage::memory_unreclaimable_bytes,
          &Usage::memory_shared_bytes, &Usage::memory_shared_growth_bytes, &Usage::memory_swap_bytes,
          &Usage::memory_cache_bytes, &Usage::memory_refault_bytes, &Usage::oom_kills, &Usage::cpu_time_ms})
        take_away(whole.*figure, part.*figure);
    take_away(whole.cpu_percent, part.cpu_percent);
}

}  // namespace

void Services::apply(Discovery::Event::Kind kind, const Discovery::Cgroup& cgroup) {
    using Kind = Discovery::Event::Kind;
    const auto instance = cgroup->instance;
    if (kind == Kind::arrived) all_[instance] = {{cgroup}, {instance}};
    const auto found = all_.find(instance);
    if (found == all_.end()) return;
    if (kind == Kind::gone || (kind == Kind::emptied && cgroup->reader.read_populated() == false)) {
        all_.erase(found);
        std::erase_if(snapshot_.services, [&](const policy::Container& one) { return one.instance == instance; });
        const auto tenants = tenants_.find(cgroup->facts.cgroup);
        if (tenants != tenants_.end() && tenants->second.running.empty()) tenants_.erase(tenants);
        std::ignore = discovery_.retire(cgroup);
        return;
    }
    read_settings(found->second);
    if (kind == Kind::arrived) measure(found->second, {});
}

void Services::note_container(const policy::Container& container, const std::string& cgroup, bool has_arrived) {
    const std::string unit_path(cgroup::service_or_scope_in(cgroup));
    if (unit_path == cgroup || !unit_path.ends_with(".service")) return;
    Tenants& tenants = tenants_[unit_path];
    if (has_arrived) {
        tenants.running.insert(container.instance);
        return;
    }
    tenants.running.erase(container.instance);
    tenants.departed_cpu_time_ms += container.usage.cpu_time_ms.value_or(0);
    if (tenants.running.empty() && !discovery_.is_running(unit_path)) tenants_.erase(unit_path);
}

void Services::read_settings(Service& service) {
    ContainerCgroup& cgroup = *service.tracked.cgroup;
    cgroup.facts.limits = cgroup.reader.read_limits(false, value_before_);
    service.container.profile =
        std::make_unique<const policy::Profile>(resolve_profile(cgroup.facts, context_.config.rules).profile);
}

void Services::measure(Service& service, Meter::Request request) {
    ContainerCgroup& cgroup = *service.tracked.cgroup;
    const auto tenants = tenants_.find(cgroup.facts.cgroup);
    service.has_held_containers = tenants != tenants_.end();
    cgroup::Limits limits = cgroup.facts.limits;
    // Summing its leaves would read every container a second time.
    limits.has_children = limits.has_children && !service.has_held_containers;
    if (!context_.mounts.real) request.depth = Meter::Depth::full;
    service.tracked.meter.measure(cgroup.reader, limits, request, context_.host.memory().has_swap, context_.clock,
                                  service.whole);
    service.whole.memory_cache_bytes =
        branches_.droppable_cache_bytes(cgroup.facts.cgroup, service.tracked.meter.memory());
    if (request.depth == Meter::Depth::full) service.whole.oom_kills = cgroup.reader.read_oom_kills();

    Usage own = service.whole;
    if (service.has_held_containers) {
        for (const auto instance : tenants->second.running) take_away(own, usage_of_(instance));
        take_away(own.cpu_time_ms, policy::Count(tenants->second.departed_cpu_time_ms));
        // They were read a moment apart, and a counter must never fall.
        if (service.tracked.sampled) own.cpu_time_ms = std::max(own.cpu_time_ms, service.container.usage.cpu_time_ms);
    }
    service.container.usage = own;
}

void Services::publish() {
    snapshot_.services.clear();
    for (const auto& [instance, service] : all_) {
        if (service.is_listed) snapshot_.services.push_back(service.container);
    }
}

Services::Service* Services::sample_after(policy::Instance instance, Meter::Request request,
                                          std::int64_t refresh_period_ms) {
    const auto next = all_.upper_bound(instance);
    if (next == all_.end()) {
        publish();
        return nullptr;
    }
    Service& service = next->second;
    Tracked& tracked = service.tracked;
    request.depth = Meter::Depth::quick;
    // One that is not listed cannot grow without using CPU, which a quick reading sees.
    service.is_refreshed = service.is_listed && context_.clock.now_ms() >= tracked.refresh_due_ms;
    if (service.is_refreshed) {
        tracked.refresh_due_ms = context_.clock.now_ms() + refresh_period_ms;
        request.depth = Meter::Depth::full;
        if (!tracked.cgroup->watched) read_settings(service);
    }
    measure(service, request);
    tracked.sampled = true;
    service.is_listed = policy::is_worth_listing(service.container.usage, snapshot_.node);
    return &service;
}

}  // namespace cgwarden
