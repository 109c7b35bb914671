// The config file, checked and typed.
#pragma once

#include "agent/config/rules.hpp"
#include "policy/names.hpp"

#include <sys/types.h>

namespace cgwarden {

inline constexpr const char* default_config_path = "/etc/cgwarden/cgwarden.toml";
inline constexpr std::size_t max_config_bytes = std::size_t{4} << 20;

struct NodeConfig {
    policy::Count memory_bytes;
    policy::Real cores;
    policy::Real vcores;
    std::string cgroup_root = "/sys/fs/cgroup";
    std::string proc_root = "/proc";
    std::string state_dir = "/run/cgwarden";
};

struct Endpoint {
    std::string address;
    std::uint16_t port = 0;
    bool operator==(const Endpoint&) const = default;
};

struct OutputConfig {
    std::int64_t interval_ms = 10'000;
    std::optional<std::string> file;
    OutputFormat format = OutputFormat::json;
    std::optional<Endpoint> prometheus;
    std::vector<std::string> prometheus_labels{"*"};
};

struct RuntimePaths {
    std::string docker_socket = "/run/docker.sock";
    std::string podman_socket = "/run/podman/podman.sock";
    std::string podman_storage = "/var/lib/containers/storage";
    std::string containerd_state = "/run/containerd";
    std::string crio_state = "/run/containers/storage";
    std::string host_root = "/proc/1/root";  ///< Follows `proc_root`.
    bool operator==(const RuntimePaths&) const = default;
};

struct Config {
    std::string file;  ///< Empty when running on the defaults.
    Mode mode = Mode::observe;
    NodeConfig node;
    policy::Settings policy;
    std::optional<gid_t> admission_group;
    OutputConfig output;
    RuntimePaths runtimes;
    Rules rules;
};

/// With no path, the default file if there is one. Throws InputError.
[[nodiscard]] Config load_config(const std::string& path);
[[nodiscard]] Config parse_config(std::string_view text, const std::string& file);

/// Every key that the parser knows, as "section.key".
[[nodiscard]] std::set<std::string> config_keys();

/// Throws InputError if the config would enforce on a directory that only looks like a cgroup tree.
void require_real_tree(const Config& config, bool tree_is_real);

/// Lets the config's figures override the node's own.
void apply_node_config(const NodeConfig& config, policy::Node& node);

}  // namespace cgwarden
