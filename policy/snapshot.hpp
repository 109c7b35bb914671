// What the node looked like at one moment: with the settings and the outcomes, all that the engine is told.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace cgwarden::policy {

/// Empty means unknown or unlimited, never zero.
using Count = std::optional<std::int64_t>;
using Real = std::optional<double>;
using Labels = std::map<std::string, std::string>;

/// One life of one container. A restart is a new instance, and later instances have higher numbers.
using Instance = std::int64_t;

inline constexpr std::int64_t mebibyte = std::int64_t{1} << 20;
inline constexpr std::int64_t gibibyte = std::int64_t{1} << 30;

struct WallTime {
    Count unix_ms;
};

enum class Class { guaranteed, opportunistic };

/// What a shortage of memory may do to an opportunistic container before it is ended.
enum class MemoryAction { pause, kill };

/// Whether an answer from the container's runtime could still change its settings.
enum class Certainty { settled, pending, unanswered };

/// Who a container is and what it asked for. Changes rarely, so snapshots share it.
struct Profile {
    // Every step reads these for every container, so they stay together.
    Class service_class = Class::guaranteed;
    Certainty certainty = Certainty::settled;
    bool holds_agent = false;
    bool is_counted = true;  ///< False for one of the snapshot's `services`.
    std::int64_t priority = 0;
    Count memory_request_bytes;
    Count memory_limit_bytes;
    Real declared_vcores;

    std::string id;
    std::string name;
    std::string image;
    std::string runtime;
    std::string cgroup;
    std::string pod;
    std::string pod_namespace;
    std::string qos;
    WallTime started;
    std::string queue;
    std::string app;
    std::string user;
    Count memory_low_chosen_bytes;  ///< By somebody other than the agent.
    Count cpu_weight;
    bool cpu_weight_managed = false;
    bool cpu_weight_on_parent = false;
    /// It has no weight yet, and setting one switches the controller on.
    bool cpu_controller_off = false;
    /// These two are set where a rule overrides the settings.
    std::optional<MemoryAction> memory_action;
    Count grace_ms;
    Count first_pid;
    Labels labels;
};

struct Usage {
    Count memory_usage_bytes;
    Count memory_working_set_bytes;
    Count memory_unreclaimable_bytes;
    Count memory_shared_bytes;
    Count memory_shared_growth_bytes;
    Count memory_shared_own_bytes;
    Count memory_huge_bytes;
    Count memory_swap_bytes;
    Count memory_cache_bytes;
    Count memory_refault_bytes;
    Count memory_low_breaches;
    Count oom_kills;
    Real cpu_percent;
    Count cpu_time_ms;
    Count cpu_throttled_ms;
    std::int64_t memory_read_ms = 0;
};

/// One container's traffic on one block device.
struct DiskUse {
    std::string device;  ///< "major:minor"
    std::string disk;    ///< The same for all devices that are stacked on each other.
    std::int64_t read_bytes_per_s = 0;
    std::int64_t write_bytes_per_s = 0;
    std::int64_t operations_per_s = 0;
    Count speed_bytes_per_s = {};  ///< The device's, for everybody, while it was busy.
};

/// What a container has lately waited for, and where it meets the others.
struct Contention {
    Real cpu_stall_percent;
    Real memory_stall_percent;
    Real io_stall_percent;
    Count disk_read_bytes_per_s;
    Count disk_write_bytes_per_s;
    std::vector<DiskUse> disks;
    std::string cpus;  ///< Such as "0-3,8"; empty for all.
};

/// A place in the snapshot's pools.
using PoolIndex = std::ptrdiff_t;
inline constexpr PoolIndex no_pool = -1;

struct Container {
    Instance instance = 0;
    std::shared_ptr<const Profile> profile = {};
    Usage usage = {};
    Real cpu_quota_cores = {};
    PoolIndex pool = no_pool;  ///< The innermost that holds it.
    Contention contention = {};
    /// It is paused, and somebody is waiting for it to take a signal or to run a command.
    bool is_awaited = false;
};

/// Launches that wait for room or, once `granted`, hold a lease on it.
struct Demand {
    std::string queue;
    std::string app;
    std::string user;
    Class service_class = Class::guaranteed;
    std::int64_t priority = 0;
    std::int64_t memory_bytes = 0;
    std::int64_t count = 1;
    bool granted = false;
    bool takes_from_queues = true;
    /// How much longer its caller waits. With no caller, it stands for `count` separate launches that wait for ever.
    Count wait_ms = {};
    Count ticket = {};
    std::string cgroup_parent = {};
    bool is_dry_run = false;  ///< Its caller only wants the answer.
    Count lease_left_ms = {};

    [[nodiscard]] std::int64_t total_bytes() const { return memory_bytes * count; }
};

/// `resume` is the first sample after a gap. Between samples, `watch` is a look at memory, and `admission` is a look
/// at the demands as well.
enum class Trigger { sample, resume, watch, admission };

[[nodiscard]] inline bool is_sample(Trigger trigger) {
    return trigger == Trigger::sample || trigger == Trigger::resume;
}

struct Node {
    Trigger trigger = Trigger::sample;
    std::int64_t monotonic_ms = 0;
    std::int64_t look_began_ms = 0;
    std::int64_t memory_capacity_bytes = 0;
    Count host_memory_bytes;
    Count host_memory_available_bytes;
    Count host_memory_returnable_bytes;
    Count host_memory_per_cpu_bytes;
    Count host_memory_pinned_bytes;
    bool has_swap = false;
    Count swap_free_bytes;
    bool has_memory_low = false;
    std::int64_t memory_unread_growth_bytes = 0;
    std::int64_t memory_unread_shrink_bytes = 0;
    double cores = 1;
    double vcores = 1;
    double host_cores = 1;
    Real host_cores_used;
    Real host_cores_stolen;
    Count oom_kills;
};

/// A cgroup that has a memory limit and holds several containers.
struct Pool {
    std::string cgroup;
    std::int64_t memory_capacity_bytes = 0;
    Count memory_usage_bytes = {};
    Count memory_unreclaimable_bytes = {};
    std::int64_t memory_read_ms = 0;
    PoolIndex parent = no_pool;
    Count memory_pinned_bytes = {};
};

/// A cgroup above some container, as the CPU scheduler sees it.
struct Branch {
    Count cpu_weight;
    /// Summed over its busy children that neither are nor hold containers.
    std::int64_t rival_weight = 0;
    bool holds_processes = false;
    /// Nothing is in it but containers, their runtimes' helpers, and branches.
    bool holds_only_containers = false;
    bool cpu_weight_managed = false;
};

struct Snapshot {
    Node node;
    std::vector<Container> containers;
    std::vector<Pool> pools;      ///< Sorted by cgroup, so each comes before those inside it.
    std::vector<Demand> demands;  ///< Oldest first.
    /// By cgroup path; the root's is empty.
    std::map<std::string, Branch, std::less<>> branches;
    /// The larger of the systemd services that no rule names. They are protected, and count toward nothing.
    std::vector<Container> services = {};

    /// The containers, and then the services.
    [[nodiscard]] std::size_t listed_count() const { return containers.size() + services.size(); }
    [[nodiscard]] const Container& listed(std::size_t index) const {
        return index < containers.size() ? containers[index] : services[index - containers.size()];
    }
};

[[nodiscard]] inline std::int64_t used_bytes(const Container& container) {
    return container.usage.memory_unreclaimable_bytes.value_or(0);
}

/// With the huge pages, which count on the host only.
[[nodiscard]] inline std::int64_t held_bytes(const Usage& usage) {
    return usage.memory_unreclaimable_bytes.value_or(0) + usage.memory_huge_bytes.value_or(0);
}

/// What a container answers for when blame is given: that, and what it has swapped out.
[[nodiscard]] inline std::int64_t owned_bytes(const Usage& usage) {
    return held_bytes(usage) + usage.memory_swap_bytes.value_or(0);
}

[[nodiscard]] inline std::int64_t cache_of(const Container& container) {
    return container.usage.memory_cache_bytes.value_or(0);
}

/// Whether it used any CPU to speak of in the last interval. A starved container gets little more than this.
[[nodiscard]] inline bool is_active(const Container& container) { return container.usage.cpu_percent >= 0.1; }

/// Visits the guaranteed containers, and the services.
void for_each_guaranteed(const Snapshot& snapshot, const auto& visit) {
    for (const auto* list : {&snapshot.containers, &snapshot.services}) {
        for (const Container& one : *list) {
            if (one.profile->service_class == Class::guaranteed) visit(one);
        }
    }
}

/// What a container occupies in admission and in its queue.
[[nodiscard]] inline std::int64_t allocated_bytes(const Container& container) {
    return container.profile->memory_request_bytes.value_or(used_bytes(container));
}

/// Until the name is known, the id as runtimes shorten it.
[[nodiscard]] inline std::string name_or_short_id(const std::string& name, const std::string& id) {
    constexpr std::size_t short_id_bytes = 12;
    return name.empty() ? id.substr(0, short_id_bytes) : name;
}

[[nodiscard]] inline std::string_view parent_path(std::string_view cgroup) {
    const auto slash = cgroup.rfind('/');
    return slash == std::string_view::npos ? std::string_view{} : cgroup.substr(0, slash);
}

[[nodiscard]] inline bool lies_below(std::string_view cgroup, std::string_view ancestor) {
    return cgroup.size() > ancestor.size() && cgroup.starts_with(ancestor) && cgroup[ancestor.size()] == '/';
}

}  // namespace cgwarden::policy
