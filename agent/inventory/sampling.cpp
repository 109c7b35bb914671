// The inventory's second half: what the containers and the host use.
#include "agent/inventory/inventory.hpp"

#include "policy/endings.hpp"
#include "policy/load.hpp"

#include <algorithm>

namespace cgwarden {
namespace {

/// About a third of a millisecond of reading, which is the longest that the memory watch may have to wait.
constexpr std::size_t containers_per_slice = 32;
/// For the two rare changes that nothing announces: a write to a file that stays open, and on v1 a sleeping
/// process that is moved out.
constexpr std::int64_t refreshes_per_audit = 6;
/// One reading of the zones serves all the looks that lead up to one decision.
constexpr std::int64_t zones_last_ms = 20;

/// A second after the last sample the caches are cold, and these can load while the kernel works on another container.
template <class... Objects>
void prefetch(const Objects&... objects) {
    constexpr std::size_t cache_line_bytes = 64;
    for (const auto bytes : {std::span<const std::byte>(std::as_bytes(std::span(&objects, 1)))...}) {
        for (std::size_t offset = 0; offset < bytes.size(); offset += cache_line_bytes)
            __builtin_prefetch(&bytes[offset]);
    }
}

}  // namespace

std::int64_t Inventory::refresh_period_ms() const {
    return std::max(interval_ms_ / 2, staleness_limit_ms - interval_ms_);
}

const cgroup::HostMemory& Inventory::read_host() {
    const cgroup::HostMemory& memory = host_.read_memory();
    policy::Node& node = snapshot_.node;
    node.host_memory_bytes = memory.total_bytes;
    node.host_memory_available_bytes = memory.available_bytes;
    node.memory_capacity_bytes = memory.total_bytes.value_or(node.memory_capacity_bytes);
    node.vcores = node.cores = node.host_cores;
    apply_node_config(config_.node, node);
    if (!policy::host_is_over_threshold(node, config_.policy)) {
        node.host_memory_returnable_bytes.reset();
        zones_due_ms_ = 0;
    } else if (const auto now_ms = monotonic_ms(); now_ms >= zones_due_ms_) {
        node.host_memory_returnable_bytes = host_.read_returnable_bytes();
        zones_due_ms_ = now_ms + zones_last_ms;
    }
    return memory;
}

void Inventory::update_holdings(Tracked& tracked) {
    holdings_.update(tracked, container_of(tracked), host_.memory().surplus_huge_bytes);
}

void Inventory::begin_sample(std::int64_t interval_ms, bool distrusts_usage) {
    distrusts_usage_ = distrusts_usage;
    interval_ms_ = interval_ms;
    catch_up();
    if (tree_.is_blind() || now_ms_ >= rescan_due_ms_) {
        rescan_due_ms_ = now_ms_ + 3 * staleness_limit_ms;
        apply(tree_.rescan());
    }
    poll_dormant();
    directory_.retry_due_lookups(now_ms_);
    snapshot_.node.host_cores = cgroup::Host::online_cores();
    // One host-wide counter tells whether any container's can have moved.
    const auto oom_kills = host_.read_oom_kills();
    oom_kills_moved_ = !oom_kills || std::exchange(snapshot_.node.oom_kills, oom_kills) != oom_kills;
    for (Mover& mover : movers_) mover.first /= 4;
    last_memory_moves_ = std::exchange(memory_moves_, 0);
    branches_.flush_crowds(last_memory_moves_);
    unsampled_ = live_.size();
}

bool Inventory::sample_some() {
    // Backwards, so that a removal between slices only ever moves a container that is already done.
    unsampled_ = std::min(unsampled_, live_.size());
    for (std::size_t done = 0; done < containers_per_slice && unsampled_ > 0; ++done) {
        if (--unsampled_ > 0)
            prefetch(*live_[unsampled_ - 1], snapshot_.containers[unsampled_ - 1],
                     *snapshot_.containers[unsampled_ - 1].profile);
        // The shares are worked out next, and start from its path.
        __builtin_prefetch(&snapshot_.containers[unsampled_].profile->cgroup.back());
        sample(*live_[unsampled_]);
    }
    retire_finished();
    if (unsampled_ > 0) return false;

    branches_.refresh(now_ms_, refresh_period_ms());
    oom_kills_explained_ = std::max(oom_kills_explained_, snapshot_.node.oom_kills.value_or(0));
    if (std::exchange(budget_.ran_out, false))
        hooks_.warn("out of descriptors to hold, so sampling costs more; raise LimitNOFILE to 4 for each container");
    return true;
}

void Inventory::sample(Tracked& tracked) {
    const bool refresh = now_ms_ >= tracked.refresh_due_ms;
    if (refresh) {
        // The first one spreads the rest over the period, so that no one sample does them all.
        const auto early_ms = std::exchange(tracked.life->refreshed, true)
                                  ? 0
                                  : container_of(tracked).instance * 997 % refresh_period_ms();
        tracked.refresh_due_ms = now_ms_ + refresh_period_ms() - early_ms;
    }
    const bool audit =
        refresh && (now_ms_ / refresh_period_ms() + container_of(tracked).instance) % refreshes_per_audit == 0;
    // On v1 a new container's other hierarchies may have come after its first.
    if (!tracked.watched && (refresh || !tracked.life->sampled)) {
        tracked.watched =
            tree_.watch_container(tracked.facts.cgroup, cgroup::may_have_child(tracked.facts.match.runtime));
        read_settings(tracked);
    } else if (audit && !tree_.sees_every_write()) {
        read_settings(tracked);
    }
    measure(tracked, {.everything = refresh, .ends_interval = true, .distrusts_usage = distrusts_usage_});
    if (audit) check_presence(tracked);
    // Nothing announces a process that joins a cgroup further down, or is born into one.
    if (audit || (refresh && tracked.facts.limits.has_children)) hooks_.members_changed(container_of(tracked));
    if (oom_kills_moved_) count_oom_kills(tracked);

    Life& life = *tracked.life;
    life.sampled = true;
    if (config_.output.prometheus && now_ms_ >= life.details_due_ms) {
        const auto period_ms = config_.output.interval_ms - interval_ms_ / 2;
        life.details_due_ms =
            now_ms_ + (life.details || period_ms <= 0 ? period_ms : container_of(tracked).instance * 997 % period_ms);
        life.details = std::make_shared<const cgroup::Details>(
            cgroup::read_details(tracked.reader.address(), config_.node.proc_root));
    }
}

void Inventory::measure(Tracked& tracked, Meter::Request request) {
    policy::Container& container = container_of(tracked);
    const policy::Usage before = container.usage;
    request.with_swap = host_.memory().has_swap || !host_.memory().total_bytes;
    request.interval_ms = interval_ms_;
    request.everything = request.everything || !mounts_.real;
    const bool may_be_empty = tracked.meter.measure(tracked.reader, tracked.facts.limits, request, container.usage);
    const bool announces_itself = mounts_.is_v2() && tracked.watched;
    const bool lost_cpu = before.cpu_time_ms && !container.usage.cpu_time_ms;
    const bool lost_memory = before.memory_unreclaimable_bytes && !container.usage.memory_unreclaimable_bytes;
    if ((may_be_empty && !announces_itself) || lost_cpu || lost_memory || policy::is_dying(container.state))
        check_presence(tracked);
    if ((lost_cpu || lost_memory) && tracked.life->over) {
        container.usage = before;
    } else if (lost_cpu && !lost_memory && !mounts_.is_v2()) {
        // Its runtime is taking the hierarchies down one by one, so these totals are final.
        container.usage.cpu_time_ms = before.cpu_time_ms;
        container.usage.cpu_throttled_ms = before.cpu_throttled_ms;
    } else if (lost_cpu || lost_memory) {
        hooks_.warn(
            "some containers' CPU or memory files cannot be read (is a controller switched off?); those figures are "
            "null");
    }

    if (request.everything || container.usage.cpu_time_ms != before.cpu_time_ms ||
        container.usage.memory_shared_bytes > 0)
        update_holdings(tracked);

    const auto moved_bytes = std::abs(policy::held_bytes(container.usage) - policy::held_bytes(before));
    if (moved_bytes == 0) return;
    if (moved_bytes >= least_memory_move_bytes) ++memory_moves_;
    auto* mover = std::ranges::find(movers_, container.instance, &Mover::second);
    if (mover == movers_.end()) mover = std::ranges::min_element(movers_);
    if (moved_bytes > mover->first) *mover = {moved_bytes, container.instance};
}

void Inventory::check_presence(Tracked& tracked) {
    Life& life = *tracked.life;
    if (life.over || tracked.reader.read_populated() != false) return;
    // v1 stops listing a process as soon as it starts to exit, with its memory still held.
    life.emptied_ms = life.emptied_ms.value_or(now_ms_);
    const bool still_freeing =
        policy::is_dying(container_of(tracked).state) && tracked.meter.memory().anon_bytes > policy::mebibyte;
    if (still_freeing && !mounts_.is_v2() && now_ms_ - *life.emptied_ms < policy::dying_bound_ms) return;
    life.over = true;
    finished_.push_back(container_of(tracked).instance);
}

void Inventory::survey(bool everything) {
    catch_up();
    poll_dormant();
    branches_.flush_crowds(last_memory_moves_);
    for (Tracked* tracked : live_) measure(*tracked, {.everything = everything});
    retire_finished();
}

void Inventory::reread(std::span<const policy::Instance> instances) {
    now_ms_ = monotonic_ms();
    for (const auto instance : instances) {
        if (Tracked* tracked = find(instance)) measure(*tracked, {.everything = true});
    }
    retire_finished();
}

std::vector<policy::Instance> Inventory::movers() const {
    // The largest comes last, so that it is the freshest.
    auto sorted = movers_;
    std::sort(sorted.begin(), sorted.end());
    std::vector<policy::Instance> instances;
    for (const auto& [moved_bytes, instance] : sorted) {
        if (moved_bytes >= least_memory_move_bytes) instances.push_back(instance);
    }
    return instances;
}

void Inventory::count_oom_kills(Tracked& tracked) {
    auto& known = container_of(tracked).usage.oom_kills;
    const auto kills = tracked.reader.read_oom_kills();
    if (kills <= known) return;
    oom_kills_explained_ += *kills - known.value_or(*kills);
    tracked.life->oom_killed_ms = now_ms_;
    known = kills;
}

std::string Inventory::who_ended(Tracked& tracked) {
    count_oom_kills(tracked);
    if (policy::is_dying(container_of(tracked).state)) return "agent";
    if (tracked.life->oom_killed_ms >= now_ms_ - 2 * interval_ms_) return "kernel";
    // With its cgroup removed, the only evidence is a kill on the host that nobody else has answered for.
    if (tracked.reader.address().open_in_tree() || host_.read_oom_kills() <= oom_kills_explained_) return {};
    for (Tracked* other : live_) count_oom_kills(*other);
    if (host_.read_oom_kills() <= oom_kills_explained_) return {};
    ++oom_kills_explained_;
    auto& kills = container_of(tracked).usage.oom_kills;
    kills = kills.value_or(0) + 1;
    return "kernel";
}

}  // namespace cgwarden
