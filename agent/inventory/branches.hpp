// Keeps the snapshot's picture of the cgroups above the containers.
#pragma once

#include "cgroup/tree.hpp"
#include "policy/snapshot.hpp"

namespace cgwarden {

class Branches {
public:
    Branches(const cgroup::Mounts& mounts, const cgroup::Tree& tree, policy::Snapshot& snapshot)
        : mounts_(mounts), tree_(tree), snapshot_(snapshot) {}

    void add_container(std::string_view cgroup);
    void remove_container(std::string_view cgroup);

    /// Reads the branches that are new, whose children have changed, or that would otherwise grow stale.
    void refresh(std::int64_t now_ms, std::int64_t period_ms);

    /// Comes before reading every container, of which `memory_movers` are expected to have changed their memory.
    void flush_crowds(std::size_t memory_movers) const;

private:
    struct Use {
        std::size_t members = 0;
        std::int64_t due_ms = 0;
    };

    const cgroup::Mounts& mounts_;
    const cgroup::Tree& tree_;
    policy::Snapshot& snapshot_;
    std::map<std::string, Use, std::less<>> uses_;
};

}  // namespace cgwarden
