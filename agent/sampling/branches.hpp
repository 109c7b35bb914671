// The cgroups above the containers: who competes in them for CPU, and their memory limits, which make pools.
#pragma once

#include "agent/discovery/discovery.hpp"
#include "cgroup/pins.hpp"

namespace cgwarden {

class Branches {
public:
    Branches(Context& context, const cgroup::Tree& tree, policy::Snapshot& snapshot,
             const cgroup::ValueBefore& value_before)
        : context_(context), tree_(tree), snapshot_(snapshot), value_before_(value_before) {}

    void add_container(std::string_view cgroup, policy::Instance instance) { count(cgroup, instance, 1); }
    void remove_container(std::string_view cgroup, policy::Instance instance) { count(cgroup, instance, -1); }
    void note_change(const std::string& path);
    /// Reads the branches that are new, whose children have changed, or that would otherwise grow stale.
    void refresh(std::int64_t period_ms);
    /// Reads the branches above a container that have never been read.
    void read_new_above(std::string_view cgroup);
    void refresh_soon() {
        for (auto& [path, branch] : branches_) branch.due_ms = 0;
    }

    /// The containers for which `solitude_of` may have changed.
    [[nodiscard]] std::vector<policy::Instance> take_affected() { return std::exchange(affected_, {}); }
    /// Brings the snapshot's list of pools up to date, and returns whether it has changed.
    bool publish_pools();
    void read_pool(policy::Pool& pool, bool usage_only = false);
    /// Reads the cache under `memory.min` on the host, and in the pools that hold batch work.
    void read_pins(bool has_batch);
    /// The cgroup's cache, less that.
    [[nodiscard]] policy::Count droppable_cache_bytes(const std::string& cgroup,
                                                      const cgroup::MemoryStat& memory) const;
    /// The unreclaimable memory of the top-level cgroups that hold containers; empty if one lies outside them.
    [[nodiscard]] policy::Count read_top_level_bytes() const;

    /// What follows from a container having parents to itself.
    struct Solitude {
        bool in_parent = false;
        policy::Count limit_bytes;
        bool was_shared = false;  ///< Of the parent with that limit.
    };
    [[nodiscard]] Solitude solitude_of(std::string_view cgroup) const;

    /// Comes before reading every container, of which `memory_movers` are expected to have changed their memory.
    void flush_crowds(std::size_t memory_movers) const;

private:
    struct Branch {
        std::int64_t children = 0;          ///< That are containers, or hold some.
        std::int64_t containers = 0;        ///< At any depth.
        policy::Instance instance_sum = 0;  ///< With a single container, that one's instance.
        bool was_shared = false;
        std::int64_t due_ms = 0;
        cgroup::Ceiling ceiling;
        std::unique_ptr<cgroup::Reader> reader;  ///< While it is a pool.

        [[nodiscard]] bool is_pool() const { return containers > 1 && ceiling.capacity_bytes; }
    };

    void count(std::string_view cgroup, policy::Instance instance, int change);
    void reread_limit(const std::string& path);
    void read_rivals(const std::string& path);

    Context& context_;
    const cgroup::Tree& tree_;
    policy::Snapshot& snapshot_;
    const cgroup::ValueBefore& value_before_;
    cgroup::Pins pins_;
    std::map<std::string, Branch, std::less<>> branches_;
    std::vector<policy::Instance> affected_;
    bool pools_changed_ = false;
};

}  // namespace cgwarden
