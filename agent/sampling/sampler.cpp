#include "agent/sampling/sampler.hpp"

#include "policy/load.hpp"
#include "policy/pools.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace cgwarden {
namespace {

using Depth = Meter::Depth;

constexpr std::int64_t slice_ns = 500'000;
/// For the two rare changes that nothing announces: a write to a file that stays open, and on v1 a sleeping
/// process that is moved out.
constexpr std::int64_t refreshes_per_audit = 6;
/// One reading of the zones serves all the looks that lead up to one decision.
constexpr std::int64_t zones_last_ms = 20;

}  // namespace

Sampler::Sampler(Context context, cgroup::ValueBefore value_before)
    : context_(std::move(context)),
      value_before_(std::move(value_before)),
      roster_(context_, discovery_, snapshot_, value_before_) {
    snapshot_.node.has_memory_low = context_.mounts.is_v2() && context_.mounts.offers(cgroup::Controller::memory);
    snapshot_.node.host_cores = cgroup::Host::online_cores();
    read_host();
    if (!context_.host.memory().total_bytes && !context_.config.node.memory_bytes) {
        throw std::runtime_error(
            fmt::format("cannot read MemTotal from {}/meminfo; fix proc_root, or set [node] memory",
                        context_.config.node.proc_root));
    }
}

std::int64_t Sampler::refresh_period_ms() const {
    return std::max(context_.config.policy.interval_ms / 2, staleness_limit_ms - context_.config.policy.interval_ms);
}

void Sampler::start() {
    const auto began_ms = context_.clock.now_ms();
    for (discovery_.begin_rescan(true); discovery_.tree().is_rescanning();) roster_.apply(discovery_.continue_rescan());
    neighbours_.begin_sample();
    finish_look(began_ms);
}

void Sampler::begin_sample(std::int64_t interval_ms, std::int64_t headroom_bytes) {
    // Growth that no sweep has found is in a container whose cache is giving way, with its usage standing still.
    const Depth depth = roster_.drift.begin_sample(headroom_bytes) ? Depth::busy : Depth::quick;
    snapshot_.node.host_cores = cgroup::Host::online_cores();
    catch_up();
    neighbours_.begin_sample();
    roster_.branches.read_pins(neighbours_.has_batch());
    discovery_.begin_rescan(false);
    sweep_ = Sweep{{depth, interval_ms}, context_.clock.now_ms(), roster_.read_host_oom_kills()};
}

void Sampler::begin_survey(bool rules_changed) {
    catch_up();
    if (rules_changed) {
        for (Tracked& tracked : roster_.tracked()) tracked.has_old_profile = true;
        discovery_.begin_rescan(true);
    }
    sweep_ = Sweep{{Depth::survey}, context_.clock.now_ms()};
}

bool Sampler::sweep_some(policy::Count until_ns) {
    until_ns = std::min(context_.clock.now_ns() + slice_ns, until_ns.value_or(INT64_MAX));
    do {
        sweep_one();
    } while (!sweep_->is_done && context_.clock.now_ns() < until_ns);
    roster_.settle();
    return sweep_->is_done;
}

void Sampler::sweep_one() {
    if (discovery_.tree().is_rescanning()) return roster_.apply(discovery_.continue_rescan());
    const bool is_sample = sweep_->request.interval_ms.has_value();
    const auto& containers = snapshot_.containers;
    if (!sweep_->unread) {
        roster_.apply(discovery_.poll());
        roster_.branches.flush_crowds(roster_.drift.mover_count());
    }
    // Backwards, so that a removal between slices only ever moves a container that is already done.
    auto& unread = sweep_->unread = std::min(sweep_->unread.value_or(containers.size()), containers.size());
    if (unread > 0) {
        const auto slot = --*unread;
        return is_sample ? sample(slot) : roster_.measure(slot, sweep_->request);
    }
    if (is_sample && sample_next_service()) return;
    sweep_->is_done = true;
    if (!is_sample) return;
    roster_.branches.refresh(refresh_period_ms());
    roster_.close_oom_count();
    if (std::exchange(context_.budget.ran_out, false))
        context_.warn("out of descriptors to hold, so sampling costs more; raise LimitNOFILE to 4 for each container");
}

void Sampler::sample(std::size_t slot) {
    Tracked& tracked = roster_.tracked()[slot];
    ContainerCgroup& cgroup = *tracked.cgroup;
    const auto now_ms = sweep_->began_ms;
    const bool refresh = now_ms >= tracked.refresh_due_ms;
    if (refresh) {
        // The first one spreads the rest over the period, so that no one sample does them all.
        const auto early_ms = std::exchange(tracked.refreshed, true) ? 0 : cgroup.instance * 997 % refresh_period_ms();
        tracked.refresh_due_ms = now_ms + refresh_period_ms() - early_ms;
    }
    const bool audit = refresh && (now_ms / refresh_period_ms() + cgroup.instance) % refreshes_per_audit == 0;
    // A new container's other hierarchies may have come after its first.
    if (!cgroup.watched && (refresh || !tracked.sampled)) {
        discovery_.watch(cgroup);
        roster_.read_settings(slot);
    } else if (audit && !discovery_.tree().sees_every_write()) {
        roster_.read_settings(slot);
    } else if (audit || (refresh && cgroup.facts.limits.has_children)) {
        // Nothing announces a process that joins a cgroup further down, or is born into one.
        roster_.news().changed.push_back(cgroup.instance);
    }
    // A few refaults do not move its usage.
    const bool gives_way = std::ranges::count(giving_way_, cgroup.instance) > 0;
    roster_.measure(slot, {refresh || gives_way ? Depth::full : sweep_->request.depth, sweep_->request.interval_ms});
    neighbours_.sample(tracked, snapshot_.containers[slot], refresh);
    if (audit) roster_.check_presence(slot);
    if (sweep_->counts_oom_kills) roster_.count_oom_kills(slot);
    tracked.sampled = true;
    refresh_details(tracked);
}

bool Sampler::sample_next_service() {
    auto* service = roster_.services.sample_after(sweep_->last_service, sweep_->request, refresh_period_ms());
    if (service == nullptr) return false;
    sweep_->last_service = service->container.instance;
    // Its stalls and details cannot be told apart from those of containers inside.
    if (service->is_listed && !service->has_held_containers) {
        neighbours_.sample(service->tracked, service->container, service->is_refreshed);
        refresh_details(service->tracked);
    } else {
        service->container.contention = {};
        service->tracked.details.reset();
        service->tracked.details_due_ms = 0;
    }
    return true;
}

void Sampler::refresh_details(Tracked& tracked) {
    const OutputConfig& output = context_.config.output;
    if (!output.prometheus || sweep_->began_ms < tracked.details_due_ms) return;
    const auto period_ms = output.interval_ms - *sweep_->request.interval_ms / 2;
    tracked.details_due_ms =
        sweep_->began_ms + (tracked.details || period_ms <= 0 ? period_ms : tracked.cgroup->instance * 997 % period_ms);
    const auto cpu_time_ns = tracked.meter.cpu_time_ns();
    const bool has_rested = std::exchange(tracked.cpu_time_at_details_ns, cpu_time_ns) == cpu_time_ns && cpu_time_ns;
    tracked.details = std::make_shared<const cgroup::Details>(
        cgroup::read_details(tracked.cgroup->reader.address(), context_.config.node.proc_root,
                             has_rested ? tracked.details.get() : nullptr));
}

void Sampler::look(policy::Trigger trigger, const std::vector<policy::Level>& levels,
                   std::vector<policy::Demand> demands) {
    snapshot_.node.trigger = trigger;
    snapshot_.node.look_began_ms = context_.clock.now_ms();
    snapshot_.demands = std::move(demands);
    catch_up();
    std::erase_if(signalled_, [&](policy::Instance instance) { return !slot_of(instance); });
    measure(signalled_);
    if (!levels.empty()) measure(roster_.drift.movers());
    if (trigger == policy::Trigger::watch) {
        measure(giving_way_);
        read_pools(levels, false);
    } else {
        for (policy::Pool& pool : snapshot_.pools) roster_.branches.read_pool(pool);
    }
    finish_look(sweep_ && sweep_->is_done ? std::exchange(sweep_, {})->began_ms : policy::Count{});
}

void Sampler::reread(const policy::Stale& stale) {
    if (stale.everybody) {
        roster_.apply(discovery_.poll());
        roster_.branches.flush_crowds(roster_.drift.mover_count());
        for (std::size_t slot = 0; slot < snapshot_.containers.size(); ++slot) roster_.measure(slot, {Depth::survey});
        measure(roster_.drift.movers());
    }
    measure(stale.containers);
    std::set<std::size_t> pools;
    for (const auto instance : stale.containers) {
        if (const auto slot = slot_of(instance))
            policy::for_each_pool(snapshot_.pools, snapshot_.containers[*slot].pool,
                                  [&](auto pool) { pools.insert(pool); });
    }
    for (const auto pool : pools) roster_.branches.read_pool(snapshot_.pools[pool]);
    finish_look(stale.everybody ? snapshot_.node.look_began_ms : policy::Count{});
}

void Sampler::measure(const std::vector<policy::Instance>& instances) {
    for (const auto instance : instances) {
        if (const auto slot = slot_of(instance)) roster_.measure(*slot, {});
        if (const auto service = roster_.services.all().find(instance); service != services().end()) {
            roster_.services.measure(service->second, {});
            roster_.services.publish();
        }
    }
    roster_.settle();
}

const cgroup::Address* Sampler::address_of(policy::Instance instance) const {
    if (const auto slot = slot_of(instance)) return &tracked(*slot).cgroup->reader.address();
    const auto service = services().find(instance);
    return service == services().end() ? nullptr : &service->second.tracked.cgroup->reader.address();
}

void Sampler::heed(const policy::Alert& alert) {
    giving_way_ = alert.lenders;
    giving_way_.insert(giving_way_.end(), alert.paging.begin(), alert.paging.end());
    neighbours_.expect_traffic_of(alert.paging);
    if (policy::is_sample(snapshot_.node.trigger)) {
        for (policy::Container& container : snapshot_.containers) container.is_awaited = false;
    }
    std::vector<const ContainerCgroup*> paused;
    for (const auto instance : alert.paused) {
        if (const auto slot = slot_of(instance)) paused.push_back(tracked(*slot).cgroup.get());
    }
    visitors_.follow(paused);
    host_cache_bytes_ = alert.host_cache_bytes;
    if (alert.disk_users) neighbours_.watch_closely(*alert.disk_users);
}

void Sampler::for_each_workload(const std::function<void(Tracked&, policy::Container&)>& visit) {
    for (std::size_t slot = 0; slot < snapshot_.containers.size(); ++slot)
        visit(roster_.tracked()[slot], snapshot_.containers[slot]);
    for (auto& [instance, service] : roster_.services.all()) {
        if (!service.has_held_containers) visit(service.tracked, service.container);
    }
}

void Sampler::begin_glance() { for_each_workload(std::bind_front(&Neighbours::begin_glance, &neighbours_)); }

void Sampler::end_glance() {
    for_each_workload(std::bind_front(&Neighbours::end_glance, &neighbours_));
    roster_.services.publish();
}

void Sampler::finish_look(policy::Count swept_since_ms) {
    read_host();
    const auto was_read = [&](const policy::Container& one) { return one.usage.memory_read_ms >= swept_since_ms; };
    const bool read_everybody = swept_since_ms && std::ranges::all_of(snapshot_.containers, was_read);
    if (swept_since_ms) roster_.drift.note_sweep(read_everybody);
    if (context_.config.node.memory_bytes && (read_everybody || roster_.drift.shrink_bytes() > policy::drift_bytes))
        roster_.drift.note_parents(roster_.branches.read_top_level_bytes(), read_everybody);
    snapshot_.node.memory_unread_growth_bytes = roster_.drift.growth_bytes();
    snapshot_.node.memory_unread_shrink_bytes = roster_.drift.shrink_bytes();
    snapshot_.node.monotonic_ms = context_.clock.now_ms();
    // After the clock is read, so that however long the agent stalls, no deadline falls on a victim's successor.
    if (!signalled_.empty()) catch_up();
    for (const auto instance : signalled_) {
        if (const auto slot = slot_of(instance); slot && !tracked(*slot).cgroup->watched)
            roster_.apply(discovery_.check_members(tracked(*slot).cgroup));
    }
}

void Sampler::read_counters(const std::vector<policy::Level>& levels) {
    read_pools(levels, true);
    read_host();
}

void Sampler::read_pools(const std::vector<policy::Level>& levels, bool usage_only) {
    for (const policy::Level& level : levels) {
        if (const auto pool = policy::find_pool(snapshot_.pools, level.gauge); pool != policy::no_pool)
            roster_.branches.read_pool(snapshot_.pools[static_cast<std::size_t>(pool)], usage_only);
    }
}

void Sampler::read_host() {
    const cgroup::HostMemory& memory = context_.host.read_memory();
    policy::Node& node = snapshot_.node;
    node.host_memory_bytes = memory.total_bytes;
    node.host_memory_available_bytes = memory.available_bytes;
    node.has_swap = memory.has_swap;
    node.swap_free_bytes = memory.swap_free_bytes;
    node.memory_capacity_bytes = memory.total_bytes.value_or(node.memory_capacity_bytes);
    node.vcores = node.cores = node.host_cores;
    apply_node_config(context_.config.node, node);
    roster_.drift.note_host(memory.committed_bytes);

    if (!policy::host_is_over_threshold(node, context_.config.policy, host_cache_bytes_)) {
        node.host_memory_returnable_bytes = node.host_memory_per_cpu_bytes = {};
        zones_due_ms_ = 0;
    } else if (const auto now_ms = context_.clock.now_ms(); now_ms >= zones_due_ms_) {
        const auto returnable = context_.host.read_returnable();
        node.host_memory_returnable_bytes = returnable ? returnable->bytes : policy::Count{};
        node.host_memory_per_cpu_bytes = returnable ? returnable->per_cpu_bytes : policy::Count{};
        zones_due_ms_ = now_ms + zones_last_ms;
    }
}

void Sampler::note_signalled(policy::Instance instance, const std::vector<pid_t>* pids) {
    Tracked& victim = roster_.tracked()[*slot_of(instance)];
    auto& known = victim.cgroup->signalled_pids;
    if (known && pids == nullptr) victim.let_off_ms = context_.clock.now_ms();
    std::erase(signalled_, instance);
    if (pids == nullptr) return known.reset();
    signalled_.push_back(instance);
    if (!known) known.emplace();
    known->insert(known->end(), pids->begin(), pids->end());
}

void Sampler::reread_settings(policy::Instance instance) {
    if (const auto slot = slot_of(instance); slot && !tracked(*slot).cgroup->watched) roster_.read_settings(*slot);
}

}  // namespace cgwarden
