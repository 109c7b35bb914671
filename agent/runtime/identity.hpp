// Who a container is, as its runtime tells it.
#pragma once

#include "policy/snapshot.hpp"

namespace cgwarden {

inline constexpr std::size_t max_runtime_reply_bytes = std::size_t{4} << 20;

struct Identity {
    std::string name;
    std::string image;
    std::string pod;
    std::string pod_namespace;
    policy::Labels labels;
    policy::Count started_unix_ms;
    policy::Count oom_score_adjustment;
    /// A pod's first container, which mostly holds only a pause process.
    bool is_sandbox = false;

    [[nodiscard]] bool is_nameless() const { return name.empty() && pod.empty(); }
};

enum class Lookup {
    pending,  ///< The first attempt is under way.
    failed,   ///< The runtime is there, but gave no usable answer.
    absent,   ///< There is no runtime to ask, or it does not know the container.
    found,
};

struct Answer {
    Lookup lookup = Lookup::pending;
    std::shared_ptr<const Identity> identity = {};
    std::string problem = {};
    /// Its cgroup's path suggested containerd, but Docker made it.
    bool made_by_docker = false;
};

// Each gives `failed` for text that is not what it should be.
[[nodiscard]] Answer parse_engine_inspect(std::string_view json);
[[nodiscard]] Answer parse_podman_config(std::string_view json);
/// The config.json of containerd's and CRI-O's bundles.
[[nodiscard]] Answer parse_oci_bundle(std::string_view json);

/// One line that `parse_engine_inspect` reads back, without the start time.
[[nodiscard]] std::string format_as_engine_inspect(const Identity& identity);

struct EngineEvent {
    std::string id;  ///< The container's; empty for an event of no interest.
    bool is_exec = false;
};
[[nodiscard]] EngineEvent parse_engine_event(std::string_view json);

}  // namespace cgwarden
