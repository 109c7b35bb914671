// The one table of record fields. Writing, reading, Prometheus and the reference page all walk it.
//
// `describe(value, field)` calls `field(name, member, help)` for each field, with a fourth argument
// where the field is also a Prometheus gauge.
#pragma once

#include "policy/names.hpp"
#include "policy/overview.hpp"

namespace cgwarden {

using policy::NodeSummary, policy::PoolSummary, policy::Standing, policy::Treatment;

inline constexpr std::int64_t record_format = 1;

/// What every record starts with, after its type.
struct Stamp {
    policy::WallTime time;
    std::int64_t seq = 0;
};

struct Start {
    std::string version;
    std::int64_t format = record_format;
    Mode mode = Mode::observe;
    std::int64_t cgroup_version = 2;
    std::int64_t interval_ms = 0;
    double memory_threshold = 0;
    double cpu_threshold = 0;
    std::int64_t max_cpu_overruns = 0;
};

struct Report : policy::Overview {
    Stamp stamp;
    Start start;
    std::int64_t dropped_records = 0;

    [[nodiscard]] NodeSummary summary() const {
        NodeSummary all = summarise(snapshot, engine);
        all.dropped_records = dropped_records;
        return all;
    }
};

struct Outcome {
    std::string id;
    std::string name;
    std::string cgroup;
    bool applied = false;
    std::string error;
};

struct ActionRecord {
    Stamp stamp;
    policy::Action action;
    Outcome outcome;
};

struct BranchRecord {
    std::string cgroup;
    bool cpu_weight_managed = false;
};

struct Exit {
    std::string ended_by;
};

struct Explanation {
    std::string class_source;
    std::string memory_request_source;
    std::string priority_source;
    std::string queue_source;
    std::string app_source;
    std::string user_source;
    std::string weight_arithmetic;
    std::string victim_standing;
};

/// The control socket's last word on a request.
struct Reply {
    std::int64_t status = 0;
    std::string message;
};

template <class Value, class Type>
concept Is = std::is_same_v<std::remove_const_t<Value>, Type>;

// clang-format off
void describe(Is<Stamp> auto& stamp, auto&& field) {
    field("time", stamp.time, "RFC 3339, UTC, in milliseconds");
    field("seq", stamp.seq, "The number of the snapshot that the record belongs to or follows");
}

void describe(Is<Start> auto& start, auto&& field) {
    field("version", start.version, "The program's version");
    field("format", start.format, "The version of these records: 1");
    field("mode", start.mode, "`observe` or `enforce`");
    field("cgroup_version", start.cgroup_version, "1 (also for hybrid hosts) or 2");
    field("interval_ms", start.interval_ms, "Time between samples");
    field("memory_threshold", start.memory_threshold, "The preemption threshold for memory", "memory_threshold_ratio");
    field("cpu_threshold", start.cpu_threshold, "The preemption threshold for CPU", "cpu_threshold_ratio");
    field("max_cpu_overruns", start.max_cpu_overruns, "The longest CPU streak that is tolerated", "max_cpu_overruns");
}

void describe(Is<policy::Profile> auto& profile, auto&& field) {
    field("id", profile.id, "The runtime's id, or the cgroup path where there is none");
    field("name", profile.name, "From the runtime, or from the path");
    field("image", profile.image, "From the runtime");
    field("runtime", profile.runtime, "`docker`, `podman`, `containerd`, `cri-o`, `buildkit`, `systemd`, `lxc`, `nspawn`, `openvz`, `qemu`, `apptainer`, `nomad`, `slurm`, `htcondor`, `yarn`, `garden`, `exec`, or `cgroup` for a `path` rule");
    field("cgroup", profile.cgroup, "The path under the cgroup root");
    field("pod", profile.pod, "Kubernetes only");
    field("namespace", profile.pod_namespace, "Kubernetes only");
    field("qos", profile.qos, "Kubernetes only: `Guaranteed`, `Burstable` or `BestEffort`");
    field("started", profile.started, "From the runtime, else from the oldest process");
    field("class", profile.service_class, "`guaranteed` or `opportunistic`");
    field("priority", profile.priority, "Higher is more important");
    field("queue", profile.queue, "As a rule or label gave it");
    field("app", profile.app, "As a rule or label gave it");
    field("user", profile.user, "As a rule or label gave it");
    field("memory_action", profile.memory_action, "As a rule gave it");
    field("grace_ms", profile.grace_ms, "As a rule gave it");
    field("settings", profile.certainty, "`settled`; or `pending` or `unanswered` while the runtime could still change them");
    field("counted", profile.is_counted, "It counts toward the node's figures, queues and admission; false for a systemd service that no rule names");
    field("holds_agent", profile.holds_agent, "The agent itself runs in it");
    field("memory_request_bytes", profile.memory_request_bytes, "What it asked for", "memory_request_bytes");
    field("memory_limit_bytes", profile.memory_limit_bytes, "The cgroup's hard limit, or that of a parent which holds no other container");
    field("memory_low_chosen_bytes", profile.memory_low_chosen_bytes, "Its `memory.low`, if somebody other than the agent has set that");
    field("cpu_weight", profile.cpu_weight, "As read, on the v2 scale", "cpu_weight");
    field("cpu_weight_managed", profile.cpu_weight_managed, "The agent may set the weight");
    field("cpu_weight_on_parent", profile.cpu_weight_on_parent, "The weight is that of its Quadlet service or ECS task");
    field("cpu_controller_off", profile.cpu_controller_off, "Its unit has no weight yet, and systemd switches the controller on when it gets one");
}

void describe(Is<policy::Usage> auto& usage, auto&& field) {
    field("memory_usage_bytes", usage.memory_usage_bytes, "All that is charged to it, page cache included");
    field("memory_working_set_bytes", usage.memory_working_set_bytes, "Usage less inactive file pages");
    field("memory_unreclaimable_bytes", usage.memory_unreclaimable_bytes, "What the kernel cannot drop; preemption goes by this", "memory_unreclaimable_bytes");
    field("memory_shared_bytes", usage.memory_shared_bytes, "The part of that in tmpfs and shared memory");
    field("memory_shared_growth_bytes", usage.memory_shared_growth_bytes, "How much of the shared part came since the sample before");
    field("memory_shared_own_bytes", usage.memory_shared_own_bytes, "How much of the shared part would die with it; opportunistic containers only");
    field("memory_huge_bytes", usage.memory_huge_bytes, "Its surplus huge pages, while the host has any; opportunistic containers only");
    field("memory_swap_bytes", usage.memory_swap_bytes, "Swapped out");
    field("memory_cache_bytes", usage.memory_cache_bytes, "Page cache that the kernel may drop, so without any under `memory.min`");
    field("memory_refault_bytes", usage.memory_refault_bytes, "What it has had to read again after the kernel reclaimed it, since the cgroup was made", "memory_refault_bytes_total");
    field("memory_low_breaches", usage.memory_low_breaches, "How often the kernel has reclaimed from it under its `memory.low`; read when its cache falls");
    field("oom_kills", usage.oom_kills, "Processes of it that the kernel's OOM killer took");
    field("cpu_percent", usage.cpu_percent, "Over the last interval; 100 is one core");
    field("cpu_time_ms", usage.cpu_time_ms, "Since the cgroup was made");
    field("cpu_throttled_ms", usage.cpu_throttled_ms, "Time held back by a quota");
    field("memory_read_ms", usage.memory_read_ms, "When its memory was last read, by the node's `monotonic_ms`");
}

void describe(Is<policy::DiskUse> auto& use, auto&& field) {
    field("device", use.device, "Its major and minor number");
    field("disk", use.disk, "The kernel's name for the first disk underneath, which is the same for all devices that are stacked on each other");
    field("read_bytes_per_s", use.read_bytes_per_s, "Read from the device");
    field("write_bytes_per_s", use.write_bytes_per_s, "Written to it");
    field("operations_per_s", use.operations_per_s, "Reads and writes");
    field("speed_bytes_per_s", use.speed_bytes_per_s, "What the device has lately moved, for everybody, in a second of being busy");
}

void describe(Is<policy::Contention> auto& contention, auto&& field) {
    field("cpu_stall_percent", contention.cpu_stall_percent, "Of the time since the reading before, how much it waited for a core while none of its own threads was on that core");
    field("memory_stall_percent", contention.memory_stall_percent, "Likewise, how much some of its threads waited for memory");
    field("io_stall_percent", contention.io_stall_percent, "Likewise for a disk");
    field("disk_read_bytes_per_s", contention.disk_read_bytes_per_s, "From all disks, over the same time");
    field("disk_write_bytes_per_s", contention.disk_write_bytes_per_s, "Likewise to them");
    field("disks", contention.disks, "The [devices](#in-disks) that it has used in the last minute");
    field("cpus", contention.cpus, "The cores that it may run on, if not all; read while it competes with batch work");
}

void describe(Is<policy::Share> auto& share, auto&& field) {
    field("cpu_percent_of_node", share.cpu_percent_of_node, "100 is all of the node's cores");
    field("vcores_used", share.vcores_used, "The same in the node's vcores");
    field("vcores", share.vcores, "From a rule or YARN, else its entitlement");
    field("cpu_rivals", share.has_cpu_rivals, "Something other than containers competes with it in its parent cgroup");
    field("cpu_weight_scale", share.cpu_weight_scale, "The factor on 100 for each entitled core, which its siblings share");
    field("cpu_weight_target", share.cpu_weight_target, "The weight that the agent wants; null where it leaves the weight alone");
    field("cores_entitled", share.cores_entitled, "The request divided by memory_per_core", "entitled_cores");
    field("cores_guaranteed", share.cores_guaranteed, "What the present weights assure when everything is busy", "guaranteed_cores");
}

/// The part of a `container` record that changes from sample to sample.
void describe(Is<policy::Container> auto& container, auto&& field) {
    field("instance", container.instance, "Numbers the containers in the order in which this agent saw them; a restart gets a new one");
    describe(container.usage, field);
    describe(container.contention, field);
    field("awaited", container.is_awaited, "Somebody is waiting to stop it or to run a command in it, so it may not be paused");
}

void describe(Is<Treatment> auto& treatment, auto&& field) {
    field("state", treatment.state, "`running`, or the strongest of the agent's measures that is in force: `throttled`, `frozen`, `paused`, `terminating`, `killed`");
    field("paused_ms", treatment.paused_ms, "How long it has been paused for memory, in all", "paused_seconds_total");
    field("memory_cache_in_use_bytes", treatment.memory_cache_in_use_bytes, "The cache that it has been seen to need, which counts as used", "memory_cache_in_use_bytes");
    field("memory_low_target_bytes", treatment.memory_low_target_bytes, "The `memory.low` that the agent wants");
    describe(treatment.share, field);
}

void describe(Is<BranchRecord> auto& branch, auto&& field) {
    field("cgroup", branch.cgroup, "The path under the cgroup root");
    field("cpu_weight_managed", branch.cpu_weight_managed, "Nobody else has chosen its weight");
}

void describe(Is<policy::Pool> auto& pool, auto&& field) {
    field("cgroup", pool.cgroup, "The path under the cgroup root");
    field("memory_capacity_bytes", pool.memory_capacity_bytes, "Its limit, or `memory.high` if that is lower", "memory_capacity_bytes");
    field("memory_usage_bytes", pool.memory_usage_bytes, "All that is charged to it, page cache included");
    field("memory_unreclaimable_bytes", pool.memory_unreclaimable_bytes, "What the kernel cannot drop, by the pool's own figures");
    field("memory_pinned_bytes", pool.memory_pinned_bytes, "Cache in it that is under `memory.min`; read while it holds batch work");
    field("memory_read_ms", pool.memory_read_ms, "When those were last read, by the node's `monotonic_ms`");
}

void describe(Is<PoolSummary> auto& summary, auto&& field) {
    field("memory_used_bytes", summary.memory_used_bytes, "The pool's unreclaimable memory and the cache in use, as preemption counts them", "memory_used_bytes");
    field("memory_headroom_bytes", summary.memory_headroom_bytes, "Room under the threshold; negative above it", "memory_headroom_bytes");
    field("containers", summary.containers, "How many it holds", "containers");
    field("watched", summary.watched, "It is watched between samples");
}

void describe(Is<policy::Demand> auto& demand, auto&& field) {
    field("queue", demand.queue, "As given to `admit`");
    field("app", demand.app, "As given to `admit`");
    field("user", demand.user, "As given to `admit`");
    field("class", demand.service_class, "As given to `admit`");
    field("priority", demand.priority, "As given to `admit`");
    field("memory_bytes", demand.memory_bytes, "For each container");
    field("count", demand.count, "How many containers");
    field("granted", demand.granted, "It no longer waits, but holds a lease");
    field("takes_from_queues", demand.takes_from_queues, "Preemption between queues could win it the room");
    field("wait_left_ms", demand.wait_ms, "How much longer its caller waits");
    field("ticket", demand.ticket, "Numbers the callers in the order in which they came to this agent");
    field("cgroup_parent", demand.cgroup_parent, "As given to `admit`");
    field("dry_run", demand.is_dry_run, "Its caller only wants the answer");
    field("lease_left_ms", demand.lease_left_ms, "How much longer its lease lasts");
}

void describe(Is<policy::Ruling> auto& ruling, auto&& field) {
    field("why", ruling.why_not, "Why it was refused");
}

void describe(Is<policy::Node> auto& node, auto&& field) {
    field("trigger", node.trigger, "`sample`; `resume` for the first sample after a gap; between samples, `watch` for a look at memory and `admission` for one at the demands too");
    field("monotonic_ms", node.monotonic_ms, "The clock that decisions go by; it never steps");
    field("look_began_ms", node.look_began_ms, "Readings from this time on are fresh");
    field("memory_capacity_bytes", node.memory_capacity_bytes, "What containers may use together", "memory_capacity_bytes");
    field("host_memory_bytes", node.host_memory_bytes, "MemTotal less the huge page pool", "host_memory_bytes");
    field("host_memory_available_bytes", node.host_memory_available_bytes, "MemAvailable, plus the cache that ZFS would give back and the freed parts of transparent huge pages", "host_memory_available_bytes");
    field("host_memory_returnable_bytes", node.host_memory_returnable_bytes, "What the kernel can give back beyond that; read only above the threshold");
    field("host_memory_per_cpu_bytes", node.host_memory_per_cpu_bytes, "The part of that which is free pages on the kernel's per-CPU lists");
    field("host_memory_pinned_bytes", node.host_memory_pinned_bytes, "Cache that is under `memory.min`; read while there is batch work");
    field("has_swap", node.has_swap, "The host has swap space");
    field("swap_free_bytes", node.swap_free_bytes, "How much of that is free");
    field("has_memory_low", node.has_memory_low, "The kernel can protect a cgroup's memory, as on cgroup v2");
    field("memory_unread_growth_bytes", node.memory_unread_growth_bytes, "Growth on the host that the containers' readings do not show");
    field("memory_unread_shrink_bytes", node.memory_unread_shrink_bytes, "Likewise for a fall, since every container was last read");
    field("cores", node.cores, "What containers may use together", "cores");
    field("vcores", node.vcores, "The same in vcores");
    field("host_cores", node.host_cores, "The host's online CPUs");
    field("host_cores_used", node.host_cores_used, "How many were not idle in the last interval, whoever had them", "host_used_cores");
    field("host_cores_stolen", node.host_cores_stolen, "The part of that which the hypervisor took", "host_stolen_cores");
    field("oom_kills", node.oom_kills, "Kills by the kernel's OOM killer since boot");
}

void describe(Is<NodeSummary> auto& summary, auto&& field) {
    field("memory_used_bytes", summary.memory_used_bytes, "The containers' unreclaimable memory", "memory_used_bytes");
    field("memory_headroom_bytes", summary.memory_headroom_bytes, "Room under the threshold, for the containers or the host, whichever is less; negative above it", "memory_headroom_bytes");
    field("host_cache_in_use_bytes", summary.host_cache_in_use_bytes, "Cache that the kernel calls available, and that counts as used", "host_cache_in_use_bytes");
    field("cpu_used", summary.cpu_used, "The containers' part of the cores, 0 to 1", "cpu_used_ratio");
    field("cpu_streak", summary.cpu_streak, "Samples in a row above the CPU threshold, or with guaranteed work waiting behind batch work", "cpu_streak");
    field("reclaim_memory_bytes", summary.reclaim_memory_bytes, "Use above the threshold, over-allocated or not", "reclaim_memory_bytes");
    field("reclaim_cpu", summary.reclaim_cpu, "Likewise as a part of the cores, in the sample that ends a streak");
    field("containers", summary.containers, "How many are counted", "containers");
    field("paused_containers", summary.paused_containers, "How many are paused for memory", "paused_containers");
    field("paused_ms", summary.paused_ms, "How long containers have been paused since the agent started, added up", "paused_seconds_total");
    field("cpu_time_lost_ms", summary.cpu_time_lost_ms, "The CPU time of the containers that the agent has ended since it started", "cpu_lost_seconds_total");
    field("dropped_records", summary.dropped_records, "Records lost to a blocked output since the start");
}

void describe(Is<policy::QueueStatistics> auto& queue, auto&& field) {
    field("queue_path", queue.path, "Such as `root.a.a1`");
    field("queue_name", queue.name, "The last part of that");
    field("label", queue.node_label, "The node label that the capacities are for");
    field("node_labels", queue.labels, "The labels that the queue may use, its parent's unless it lists its own");
    field("preemptable", queue.preemptable, "Fairness may take from it");
    field("capacity", queue.capacity, "Percent of its parent");
    field("max_capacity", queue.max_capacity, "Percent of its parent's maximum");
    field("absolute_capacity", queue.absolute_capacity, "Percent of the node");
    field("absolute_max_capacity", queue.absolute_max_capacity, "Percent of the node");
    field("used_capacity", queue.used_capacity, "Percent of its guarantee; may pass 100");
    field("absolute_used_capacity", queue.absolute_used_capacity, "Percent of the node");
    field("guarantee_bytes", queue.guarantee_bytes, "Its guaranteed part of the node", "guarantee_bytes");
    field("used_bytes", queue.used_bytes, "Its containers' requests, and its leases", "used_bytes");
    field("available_bytes", queue.available_bytes, "What is left of its guarantee", "available_bytes");
    field("pending_bytes", queue.pending_bytes, "What waits in admit", "pending_bytes");
    field("num_applications", queue.applications, "Apps that run or wait", "applications");
    field("allocated_containers", queue.containers, "Containers that run", "containers");
    field("pending_containers", queue.pending_containers, "Containers that wait", "pending_containers");
    field("label_capacities", queue.columns, "The four capacities for each node label");
}

void describe(Is<ActionRecord> auto& record, auto&& field) {
    auto& action = record.action;
    field("action", action.verb, "`set_weight`, `rank`, `trim`, `warn`, `terminate`, `kill`, `throttle`, `freeze`, `pause`, `page_out`, `release` or `no_victim`");
    field("id", record.outcome.id, "The container's");
    field("name", record.outcome.name, "The container's");
    field("cgroup", record.outcome.cgroup, "The container's or, in a `rank`, maybe one above containers");
    field("reason", action.reason, "`shares`, `memory`, `cpu`, `disk`, `queue` or `intra_queue`");
    field("applied", record.outcome.applied, "False in observe mode, in `replay`, for `no_victim`, and on an error");
    field("error", record.outcome.error, "Why it could not be done");
    field("why", action.why, "The cause in words, with its figures");
    field("pool", action.pool, "What is short of memory: `host`, `node`, or a pool's cgroup");
    field("memory_needed_bytes", action.memory_needed_bytes, "What had to be freed, dying victims already credited; in a `pause` for its turn, what it may still add");
    field("memory_gain_bytes", action.memory_gain_bytes, "What ending this container frees; in a `trim`, the cache to drop; in a `page_out`, what to move to swap");
    field("memory_unreclaimable_bytes", action.memory_unreclaimable_bytes, "The container's, at the decision");
    field("cores_needed", action.cores_needed, "What had to be taken back");
    field("cpu_percent", action.cpu_percent, "The container's, at the decision");
    field("cpu_limit_cores", action.cpu_limit_cores, "The new limit; null in a `release` that lifts it altogether");
    field("cpu_weight_target", action.cpu_weight_target, "The new weight; in a `terminate` or a `kill`, one that lets a starved victim exit");
    field("memory_low_bytes", action.memory_low_bytes, "In a `rank` for memory, the new `memory.low`");
    field("device", action.device, "In a `throttle` or `release` for a disk, the device's numbers");
    field("disk_read_limit_bytes_per_s", action.disk_read_limit_bytes_per_s, "The new limit there; null in a `release` that lifts it altogether");
    field("disk_write_limit_bytes_per_s", action.disk_write_limit_bytes_per_s, "Likewise");
    field("deadline_in_ms", action.deadline_in_ms, "Time from `warn` to `terminate`, or from `terminate` to `kill`");
}

void describe(Is<Exit> auto& exit, auto&& field) {
    field("ended_by", exit.ended_by, "`agent`, `kernel` (its OOM killer), or null");
}

void describe(Is<Explanation> auto& explanation, auto&& field) {
    field("class_source", explanation.class_source, "A rule and its line, a label, the cgroup, or the default");
    field("memory_request_source", explanation.memory_request_source, "Likewise");
    field("priority_source", explanation.priority_source, "Likewise");
    field("queue_source", explanation.queue_source, "Likewise");
    field("app_source", explanation.app_source, "Likewise");
    field("user_source", explanation.user_source, "Likewise");
    field("weight_arithmetic", explanation.weight_arithmetic, "How the weight follows from the request, or why it is left alone");
    field("victim_standing", explanation.victim_standing, "Its place in the victim order, or why it has none");
}

void describe(Is<Standing> auto& standing, auto&& field) {
    field("victim_rank", standing.victim_rank, "Its place in the order for memory; 1 goes first");
}

void describe(Is<Reply> auto& reply, auto&& field) {
    field("status", reply.status, "The command's exit status");
    field("message", reply.message, "The same in words");
}
// clang-format on

}  // namespace cgwarden
