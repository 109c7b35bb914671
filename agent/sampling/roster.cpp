#include "agent/sampling/roster.hpp"

#include "policy/endings.hpp"
#include "policy/pools.hpp"

#include <fmt/format.h>

namespace cgwarden {

Roster::Roster(Context& context, Discovery& discovery, policy::Snapshot& snapshot,
               const cgroup::ValueBefore& value_before)
    : branches(context, discovery.tree(), snapshot, value_before),
      services(
          context, discovery, snapshot, branches,
          value_before, [this](auto instance) -> const auto& { return containers_[slots_.at(instance)].usage; }),
      context_(context),
      discovery_(discovery),
      snapshot_(snapshot),
      value_before_(value_before),
      holdings_(context.loop, context.clock, [this](policy::Instance instance, std::int64_t own_bytes) {
          const auto slot = slot_of(instance);
          if (!slot) return;
          tracked_[*slot].inspecting = false;
          containers_[*slot].usage.memory_shared_own_bytes = own_bytes;
      }) {
    read_host_oom_kills();
    close_oom_count();
}

std::optional<std::size_t> Roster::slot_of(policy::Instance instance) const {
    const auto found = slots_.find(instance);
    return found == slots_.end() ? std::nullopt : std::optional(found->second);
}

void Roster::apply(const Discovery::Events& events) {
    using Kind = Discovery::Event::Kind;
    for (const auto& [kind, cgroup, path] : events) {
        if (kind == Kind::branch) {
            branches.note_change(path);
            news_.touched.push_back(path);
        }
        if (cgroup && cgroup->facts.match.role == cgroup::Role::service) {
            services.apply(kind, cgroup);
            news_.touched.push_back(cgroup->facts.cgroup);
            continue;
        }
        if (kind == Kind::arrived) add(cgroup);
        const auto slot = cgroup ? slot_of(cgroup->instance) : std::nullopt;
        if (!slot) continue;
        if (kind == Kind::gone) remove(*slot);
        if (kind == Kind::identified) follow_identity(*slot);
        if (kind == Kind::visited) {
            containers_[*slot].is_awaited = news_.has_visitors = true;
            news_.changed.push_back(cgroup->instance);
        }
        if (kind == Kind::emptied) {
            measure(*slot, {});
            check_presence(*slot);
        }
        if (kind == Kind::changed || (kind == Kind::emptied && !finished_.contains(cgroup->instance)))
            read_settings(*slot);
    }
    settle();
}

void Roster::settle() {
    while (!finished_.empty()) {
        if (const auto slot = slot_of(finished_.extract(finished_.begin()).value())) remove(*slot);
    }
    for (const auto instance : branches.take_affected()) {
        const auto slot = slot_of(instance);
        if (!slot) continue;
        const Facts& facts = tracked_[*slot].cgroup->facts;
        if (facts.match.has_own_parent || branches.solitude_of(facts.cgroup).limit_bytes != facts.parent_limit_bytes)
            read_settings(*slot);
    }
    news_.pools_changed = branches.publish_pools() || news_.pools_changed;
}

void Roster::add(const Discovery::Cgroup& cgroup) {
    const auto slot = slots_[cgroup->instance] = tracked_.size();
    tracked_.push_back({.cgroup = cgroup, .refresh_due_ms = context_.clock.now_ms() + statistics_flush_ms});
    policy::Container& container = containers_.emplace_back();
    container.instance = cgroup->instance;
    container.pool = policy::pool_around(snapshot_.pools, cgroup->facts.cgroup);
    branches.add_container(cgroup->facts.cgroup, cgroup->instance);
    services.note_container(container, cgroup->facts.cgroup, true);

    const auto kept_open = cgroup->reader.directories();
    read_settings(slot);
    measure(slot, {});
    container.usage.oom_kills = cgroup->reader.read_oom_kills();
    // One that is known from its first moment gets no answer to say so.
    if (cgroup->facts.answer.identity && cgroup->facts.answer.identity->is_sandbox) follow_identity(slot);
}

void Roster::remove(std::size_t slot) {
    const Discovery::Cgroup cgroup = tracked_[slot].cgroup;
    const Facts& facts = cgroup->facts;
    const bool may_be_sandbox = facts.match.qos != cgroup::Qos::none && facts.answer.lookup == Lookup::pending;
    if (tracked_[slot].sampled || !(cgroup->is_pause || may_be_sandbox)) {
        std::string ended_by = who_ended(slot);
        news_.departed.push_back({containers_[slot], facts, {std::move(ended_by)}, cgroup});
    }
    drift.note_reading(cgroup->instance, containers_[slot].usage, {});
    branches.remove_container(facts.cgroup, cgroup->instance);
    services.note_container(containers_[slot], facts.cgroup, false);

    std::swap(containers_[slot], containers_.back());
    std::swap(tracked_[slot], tracked_.back());
    slots_[containers_[slot].instance] = slot;
    slots_.erase(cgroup->instance);
    containers_.pop_back();
    tracked_.pop_back();
    for (const auto& successor : discovery_.retire(cgroup)) add(successor.cgroup);
}

void Roster::follow_identity(std::size_t slot) {
    ContainerCgroup& cgroup = *tracked_[slot].cgroup;
    const auto& identity = cgroup.facts.answer.identity;
    cgroup.is_pause =
        identity && identity->is_sandbox && is_mere_pause(containers_[slot].usage.memory_unreclaimable_bytes);
    if (cgroup.is_pause) finished_.insert(cgroup.instance);
    if (!cgroup.is_pause) resolve(slot);
}

void Roster::read_settings(std::size_t slot) {
    cgroup::Reader& reader = tracked_[slot].cgroup->reader;
    Facts& facts = tracked_[slot].cgroup->facts;
    policy::Container& container = containers_[slot];
    const Branches::Solitude solitude = branches.solitude_of(facts.cgroup);
    const cgroup::Limits limits = reader.read_limits(solitude.in_parent, value_before_);
    // A cgroup that is being removed reads as unlimited, which it never was.
    if (container.profile && limits != facts.limits && !reader.address().open_in_tree()) return;
    const auto weight_before = value_before_(limits.weight_is_on_parent ? *reader.own_parent() : reader.address(),
                                             cgroup::Knob::weight, limits.kernel_weight);
    const bool unchanged = container.profile && limits == facts.limits && weight_before == facts.kernel_weight_before &&
                           solitude.limit_bytes == facts.parent_limit_bytes &&
                           container.profile->holds_agent == facts.holds_agent;
    // Its neighbours have got their weights along with it.
    if (container.profile && limits.kernel_weight && !facts.limits.kernel_weight) branches.refresh_soon();
    facts.limits = limits;
    facts.kernel_weight_before = weight_before;
    facts.parent_limit_bytes = solitude.limit_bytes;
    facts.parent_was_shared = solitude.was_shared;
    container.cpu_quota_cores = limits.quota.cores();
    if (unchanged) return news_.changed.push_back(container.instance);
    resolve(slot);
}

void Roster::resolve(std::size_t slot) {
    Tracked& tracked = tracked_[slot];
    Facts& facts = tracked.cgroup->facts;
    // A `unit` rule may have taken over from a `path` rule, or the other way round.
    if (std::exchange(tracked.has_old_profile, false) && cgroup::is_plain(facts.match.runtime))
        facts.match.runtime = match_cgroup(context_.config.rules, facts.cgroup).runtime;
    Resolved resolved = resolve_profile(facts, context_.config.rules);
    if (!resolved.complaints.empty() && !std::exchange(tracked.complained, true)) {
        const auto& name = resolved.profile.name.empty() ? resolved.profile.id : resolved.profile.name;
        for (const std::string& complaint : resolved.complaints)
            context_.warn(fmt::format("container {}: {}", name, complaint));
    }
    // Not make_shared, whose block would last as long as the weak pointers of cached texts.
    containers_[slot].profile = std::make_unique<const policy::Profile>(std::move(resolved.profile));
    if (containers_[slot].profile->service_class == policy::Class::opportunistic) branches.read_new_above(facts.cgroup);
    holdings_.update(tracked, containers_[slot], context_.host.memory().surplus_huge_bytes);
    news_.changed.push_back(containers_[slot].instance);
}

void Roster::measure(std::size_t slot, Meter::Request request) {
    Tracked& tracked = tracked_[slot];
    ContainerCgroup& cgroup = *tracked.cgroup;
    const cgroup::Mounts& mounts = *cgroup.reader.address().mounts;
    const cgroup::HostMemory& host = context_.host.memory();
    if (tracked.has_old_profile) resolve(slot);
    if (!mounts.real) request.depth = Meter::Depth::full;

    policy::Usage& usage = containers_[slot].usage;
    const policy::Usage before = usage;
    const bool may_be_empty = tracked.meter.measure(cgroup.reader, cgroup.facts.limits, request,
                                                    host.has_swap || !host.total_bytes, context_.clock, usage);
    usage.memory_cache_bytes = branches.droppable_cache_bytes(cgroup.facts.cgroup, tracked.meter.memory());
    const bool announces_itself = cgroup.watched && discovery_.tree().announces_population();
    const bool lost_cpu = before.cpu_time_ms && !usage.cpu_time_ms;
    const bool lost_memory = before.memory_unreclaimable_bytes && !usage.memory_unreclaimable_bytes;
    if ((may_be_empty && !announces_itself) || lost_cpu || lost_memory || tracked.is_signalled()) check_presence(slot);
    if ((lost_cpu || lost_memory) && finished_.contains(cgroup.instance)) {
        usage = before;
    } else if (lost_cpu && !lost_memory && mounts.has_separate_hierarchies()) {
        // Its runtime is taking them down one by one, so these totals are final.
        usage.cpu_time_ms = before.cpu_time_ms;
        usage.cpu_throttled_ms = before.cpu_throttled_ms;
    } else if (lost_cpu || lost_memory) {
        context_.warn(
            "some containers' CPU or memory files cannot be read (is a controller switched off?); those figures are "
            "null");
    }
    if (request.depth == Meter::Depth::full || usage.cpu_time_ms != before.cpu_time_ms || usage.memory_shared_bytes > 0)
        holdings_.update(tracked, containers_[slot], host.surplus_huge_bytes);
    drift.note_reading(cgroup.instance, before, usage);
}

void Roster::check_presence(std::size_t slot) {
    Tracked& tracked = tracked_[slot];
    const cgroup::Reader& reader = tracked.cgroup->reader;
    if (finished_.contains(tracked.cgroup->instance) || reader.read_populated() != false) return;
    const auto now_ms = context_.clock.now_ms();
    tracked.emptied_ms = tracked.emptied_ms.value_or(now_ms);
    const bool still_freeing = tracked.is_signalled() && tracked.meter.memory().anon_bytes > policy::mebibyte &&
                               !reader.address().mounts->lists_exiting_processes();
    if (!still_freeing || now_ms - *tracked.emptied_ms >= policy::dying_bound_ms)
        finished_.insert(tracked.cgroup->instance);
}

bool Roster::read_host_oom_kills() {
    const auto kills = context_.host.read_oom_kills();
    return !kills || std::exchange(snapshot_.node.oom_kills, kills) != kills;
}

void Roster::count_oom_kills(std::size_t slot) {
    auto& known = containers_[slot].usage.oom_kills;
    const auto kills = tracked_[slot].cgroup->reader.read_oom_kills();
    if (kills <= known) return;
    oom_kills_explained_ += *kills - known.value_or(*kills);
    tracked_[slot].oom_killed_ms = context_.clock.now_ms();
    known = kills;
}

std::string Roster::who_ended(std::size_t slot) {
    const Tracked& tracked = tracked_[slot];
    count_oom_kills(slot);
    const auto lately_ms = context_.clock.now_ms() - 2 * context_.config.policy.interval_ms;
    if (tracked.is_signalled()) return "agent";
    if (tracked.oom_killed_ms >= lately_ms) return "kernel";
    // A victim's own exit can free enough for it to be let off on its way out.
    if (tracked.let_off_ms >= lately_ms - policy::exit_takes_ms) return "agent";
    // With its cgroup removed, the only evidence is a kill on the host that nobody else has answered for.
    const auto all_are_explained = [&] { return context_.host.read_oom_kills() <= oom_kills_explained_; };
    if (tracked.cgroup->reader.address().open_in_tree() || all_are_explained()) return {};
    for (std::size_t other = 0; other < tracked_.size(); ++other) count_oom_kills(other);
    if (all_are_explained()) return {};
    ++oom_kills_explained_;
    auto& kills = containers_[slot].usage.oom_kills;
    kills = kills.value_or(0) + 1;
    return "kernel";
}

}  // namespace cgwarden
