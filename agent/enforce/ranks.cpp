#include "agent/enforce/ranks.hpp"

namespace cgwarden {
namespace {

policy::Rank rank_at(const std::string& path, const policy::History& history) {
    const auto found = history.ranks.find(path);
    return found == history.ranks.end() ? policy::Rank{} : found->second;
}

void set_yielding(const cgroup::Address& group, bool yields, Changes& changes, const Done& done) {
    using cgroup::Knob;
    if (yields) {
        changes.yield_cpu(group, Knob::branch_weight, done);
        changes.yield_disks(group, Knob::branch_io_weight);
    } else {
        changes.undo(group, Knob::branch_weight, done);
        changes.undo(group, Knob::branch_io_weight);
    }
}

}  // namespace

cgroup::Address Ranks::locate(const std::string& path, const policy::Rank& rank, Changes& changes) {
    cgroup::Address group = changes.address_at(path);
    if (const auto earlier = addresses_.extract(path); earlier && earlier.mapped().inode != group.inode)
        changes.undo_all_on(earlier.mapped());
    if (group.inode != 0 && !rank.is_container && (rank.yields || rank.memory_low_bytes > 0)) addresses_[path] = group;
    return group;
}

void Ranks::carry_out(const policy::Action& action, const policy::History& history, Changes& changes,
                      const Done& done) {
    const policy::Rank rank = rank_at(action.cgroup, history);
    const cgroup::Address group = locate(action.cgroup, rank, changes);
    if (action.reason == policy::Reason::cpu) return set_yielding(group, rank.yields, changes, done);
    changes.protect(group, rank.memory_low_bytes, done);
}

void Ranks::keep(const std::string& path, const policy::History& history, Changes& changes) {
    if (!history.ranks.contains(path)) return;
    const policy::Rank rank = rank_at(path, history);
    const cgroup::Address group = locate(path, rank, changes);
    changes.reconcile(group);
    if (rank.yields && !changes.has_changed(group, cgroup::Knob::branch_weight)) set_yielding(group, true, changes, {});
    if (!changes.has_changed(group, cgroup::Knob::memory_low)) changes.protect(group, rank.memory_low_bytes, {});
}

}  // namespace cgwarden
