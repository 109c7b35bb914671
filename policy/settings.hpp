// The part of the config that decisions depend on.
#pragma once

#include "policy/queues/tree.hpp"
#include "policy/snapshot.hpp"

namespace cgwarden::policy {

struct ShareSettings {
    std::int64_t memory_per_core_bytes = 4 * gibibyte;
    std::int64_t min_memory_bytes = 128 * mebibyte;
    Count max_memory_bytes;
};

struct Thresholds {
    double memory;
    double cpu;
};

enum class CpuAction { throttle, freeze, kill };
enum class QueueOrder { userlimit_first, priority_first };

struct WithinQueueSettings {
    bool enabled = false;
    double minimum_threshold = 0.5;
    double max_limit = 0.2;
    QueueOrder order = QueueOrder::userlimit_first;
};

struct QueuePreemptionSettings {
    std::int64_t minimum_allocation_bytes = 128 * mebibyte;
    double per_round = 0.1;
    double dead_zone = 0.1;
    double termination_factor = 0.2;
    std::int64_t warning_ms = 15'000;
    WithinQueueSettings within_queue;
};

struct Settings {
    std::int64_t interval_ms = 1'000;
    ShareSettings shares;
    Thresholds preemption{0.95, 0.95};
    Thresholds admission{0.85, 0.85};
    std::int64_t max_cpu_overruns = 4;
    CpuAction cpu_action = CpuAction::throttle;
    MemoryAction memory_action = MemoryAction::pause;
    std::int64_t max_pause_ms = 300'000;
    std::int64_t grace_ms = 5'000;
    std::int64_t lease_ms = 30'000;
    QueueTree queues;
    QueuePreemptionSettings queue_preemption;
};

}  // namespace cgwarden::policy
