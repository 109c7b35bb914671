#include "agent/sampling/branches.hpp"

#include "cgroup/flush.hpp"
#include "cgroup/rivals.hpp"
#include "policy/pools.hpp"

namespace cgwarden {

void Branches::count(std::string_view cgroup, policy::Instance instance, int change) {
    for (bool child_counts = true, child_is_branch = false; !cgroup.empty(); child_is_branch = true) {
        cgroup = policy::parent_path(cgroup);
        const auto [entry, is_new] = branches_.try_emplace(std::string(cgroup));
        Branch& branch = entry->second;
        if (is_new) reread_limit(entry->first);
        if (child_counts) branch.children += change;
        // A child that holds no container is a rival.
        if (child_counts && child_is_branch) branch.due_ms = 0;

        const bool was_pool = branch.is_pool();
        if (branch.containers == 1 && change > 0) affected_.push_back(branch.instance_sum);
        branch.containers += change;
        branch.instance_sum += change * instance;
        if (branch.containers == 1 && change < 0) affected_.push_back(branch.instance_sum);
        branch.was_shared = branch.was_shared || branch.containers > 1;
        pools_changed_ = pools_changed_ || branch.is_pool() != was_pool;

        child_counts = is_new || branch.containers == 0;
        if (branch.containers > 0) continue;
        snapshot_.branches.erase(entry->first);
        branches_.erase(entry);
    }
}

void Branches::reread_limit(const std::string& path) {
    const auto found = branches_.find(path);
    if (found == branches_.end()) return;
    Branch& branch = found->second;
    cgroup::Ceiling ceiling = cgroup::read_ceiling(context_.mounts, path);
    // The host would run out first.
    if (const auto host_bytes = context_.host.memory().total_bytes; host_bytes && ceiling.capacity_bytes >= host_bytes)
        ceiling = {};
    if (branch.containers == 1) affected_.push_back(branch.instance_sum);
    if (std::exchange(branch.ceiling, ceiling) != ceiling && branch.containers > 1) pools_changed_ = true;
}

void Branches::note_change(const std::string& path) {
    if (const auto found = branches_.find(path); found != branches_.end()) found->second.due_ms = 0;
    reread_limit(path);
}

void Branches::read_rivals(const std::string& path) {
    const auto rivalry = cgroup::read_rivalry(context_.mounts, path, [&](const std::string& child) {
        return tree_.is_container(child) || branches_.contains(child);
    });
    const auto weight = rivalry.own_kernel_weight;
    const bool is_managed =
        weight && value_before_(cgroup::address_at(context_.mounts, path), cgroup::Knob::branch_weight, weight)
                          .value_or(*weight) == cgroup::default_kernel_weight(context_.mounts.version);
    snapshot_.branches[path] = {rivalry.own_weight, rivalry.rival_weight, rivalry.holds_processes,
                                weight && !rivalry.holds_processes && !rivalry.holds_strangers, is_managed};
}

void Branches::refresh(std::int64_t period_ms) {
    for (auto& [path, branch] : branches_) {
        if (context_.clock.now_ms() < branch.due_ms) continue;
        branch.due_ms = context_.clock.now_ms() + period_ms;
        read_rivals(path);
        reread_limit(path);
    }
}

void Branches::read_new_above(std::string_view cgroup) {
    while (!(cgroup = policy::parent_path(cgroup)).empty()) {
        if (!snapshot_.branches.contains(cgroup)) read_rivals(std::string(cgroup));
    }
}

void Branches::read_pins(bool has_batch) {
    const auto total = [](const cgroup::Pins& pins, const std::string& top) {
        return pins.contains(top) ? pins.at(top) : 0;
    };
    for (policy::Pool& pool : snapshot_.pools) pool.memory_pinned_bytes.reset();
    snapshot_.node.host_memory_pinned_bytes.reset();
    pins_.clear();
    if (!has_batch || !context_.mounts.is_v2()) return;
    pins_ = cgroup::read_pins(context_.mounts, "");
    snapshot_.node.host_memory_pinned_bytes = total(pins_, "");
    for (const policy::Container& job : snapshot_.containers) {
        if (job.profile->service_class != policy::Class::opportunistic) continue;
        policy::for_each_pool(snapshot_.pools, job.pool, [&](std::size_t index) {
            policy::Pool& pool = snapshot_.pools[index];
            if (pool.memory_pinned_bytes) return;
            const std::string top = pool.cgroup == "/" ? "" : pool.cgroup;
            cgroup::Pins inside = cgroup::read_pins(context_.mounts, top);
            pool.memory_pinned_bytes = total(inside, top);
            pins_.merge(inside);
        });
    }
}

policy::Count Branches::droppable_cache_bytes(const std::string& cgroup, const cgroup::MemoryStat& memory) const {
    const auto bytes = memory.cache_bytes();
    const auto pin = pins_.find(cgroup);
    return bytes && pin != pins_.end() ? std::max<std::int64_t>(0, *bytes - pin->second) : bytes;
}

bool Branches::publish_pools() {
    if (!std::exchange(pools_changed_, false)) return false;
    const auto known = std::exchange(snapshot_.pools, {});
    for (auto& [path, branch] : branches_) {
        if (!branch.is_pool()) {
            branch.reader.reset();
            continue;
        }
        policy::Pool& pool = snapshot_.pools.emplace_back(policy::Pool{path.empty() ? "/" : path});
        if (const auto index = policy::find_pool(known, pool.cgroup); index != policy::no_pool && branch.reader) {
            pool = known[static_cast<std::size_t>(index)];
        } else {
            branch.reader = std::make_unique<cgroup::Reader>(cgroup::address_at(context_.mounts, path), cgroup::Match{},
                                                             context_.host, context_.budget);
            read_pool(pool);
        }
        pool.memory_capacity_bytes = *branch.ceiling.capacity_bytes;
    }
    policy::link_pools(snapshot_);
    return true;
}

void Branches::read_pool(policy::Pool& pool, bool usage_only) {
    cgroup::Reader& reader = *branches_.at(pool.cgroup == "/" ? "" : pool.cgroup).reader;
    pool.memory_usage_bytes = reader.read_memory_usage_bytes();
    if (usage_only) return;
    pool.memory_unreclaimable_bytes = reader.read_parent_unreclaimable_bytes(pool.memory_usage_bytes);
    pool.memory_read_ms = context_.clock.now_ms();
}

policy::Count Branches::read_top_level_bytes() const {
    std::int64_t bytes = 0;
    auto outside = snapshot_.containers.size();
    for (const auto& [path, branch] : branches_) {
        if (path.rfind('/') != 0) continue;
        cgroup::Reader reader(cgroup::address_at(context_.mounts, path), {}, context_.host, context_.budget);
        bytes += reader.read_parent_unreclaimable_bytes(reader.read_memory_usage_bytes()).value_or(0);
        outside -= static_cast<std::size_t>(branch.containers);
    }
    return outside == 0 ? bytes : policy::Count{};
}

Branches::Solitude Branches::solitude_of(std::string_view cgroup) const {
    Solitude solitude;
    while (!cgroup.empty()) {
        cgroup = policy::parent_path(cgroup);
        const Branch& branch = branches_.find(cgroup)->second;
        if (branch.containers > 1) break;
        solitude.in_parent = true;
        const auto limit_bytes = branch.ceiling.limit_bytes;
        if (limit_bytes && (!solitude.limit_bytes || limit_bytes < solitude.limit_bytes))
            solitude = {true, limit_bytes, branch.was_shared};
    }
    return solitude;
}

void Branches::flush_crowds(std::size_t memory_movers) const {
    // Below this, flushing siblings one by one is no dearer.
    constexpr std::int64_t crowd = 256;
    for (const auto& [path, branch] : branches_) {
        if (branch.children < crowd) continue;
        cgroup::flush_cpu_statistics(context_.mounts, path);
        if (memory_movers >= crowd) cgroup::flush_memory_statistics(context_.mounts, path);
    }
}

}  // namespace cgwarden
