#include "agent/inventory/branches.hpp"

#include "cgroup/flush.hpp"
#include "cgroup/rivals.hpp"

namespace cgwarden {

void Branches::add_container(std::string_view cgroup) {
    // A branch is a member of its own parent, where it used to count as a rival.
    for (bool is_branch = false; !cgroup.empty(); is_branch = true) {
        cgroup = policy::parent_path(cgroup);
        Use& use = uses_[std::string(cgroup)];
        if (is_branch) use.due_ms = 0;
        if (use.members++ > 0) return;
    }
}

void Branches::remove_container(std::string_view cgroup) {
    for (bool is_branch = false; !cgroup.empty(); is_branch = true) {
        cgroup = policy::parent_path(cgroup);
        const auto use = uses_.find(cgroup);
        if (is_branch) use->second.due_ms = 0;
        if (--use->second.members > 0) return;
        snapshot_.branches.erase(use->first);
        uses_.erase(use);
    }
}

void Branches::refresh(std::int64_t now_ms, std::int64_t period_ms) {
    const auto is_counted = [&](const std::string& child) {
        return tree_.is_container(child) || uses_.contains(child);
    };
    for (auto& [path, use] : uses_) {
        if (now_ms < use.due_ms) continue;
        use.due_ms = now_ms + period_ms;
        const auto rivalry = cgroup::read_rivalry(mounts_, path, is_counted);
        snapshot_.branches[path] = {rivalry.own_weight, rivalry.rival_weight, rivalry.holds_processes};
    }
}

void Branches::flush_crowds(std::size_t memory_movers) const {
    // Below this, flushing siblings one by one is no dearer.
    constexpr std::size_t crowd = 256;
    for (const auto& [path, use] : uses_) {
        if (use.members < crowd) continue;
        cgroup::flush_cpu_statistics(mounts_, path);
        if (memory_movers >= crowd) cgroup::flush_memory_statistics(mounts_, path);
    }
}

}  // namespace cgwarden
