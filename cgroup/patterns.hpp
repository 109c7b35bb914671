// Recognising containers by their cgroup paths.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace cgwarden::cgroup {

enum class Runtime {
    cgroup,
    docker,
    podman,
    containerd,
    crio,
    lxc,
    nspawn,
    nomad,
    slurm,
    yarn,
    garden,
    systemd,
    buildkit,
    qemu,
    apptainer,
    htcondor,
    openvz,
    exec
};
enum class Qos { none, guaranteed, burstable, besteffort };

/// A branch may have containers below it, and so may a service, which is also measured. A helper belongs to a runtime
/// and is passed over whole.
enum class Role { branch, service, helper, container };

struct Match {
    Role role = Role::branch;
    Runtime runtime = Runtime::cgroup;
    std::string id = {};
    std::string name = {};  ///< Where the path tells it.
    Qos qos = Qos::none;
    bool in_static_pod = false;
    /// Its parent was made for this workload, and is what competes with other workloads.
    bool has_own_parent = false;
    std::optional<uid_t> rootless_user = {};  ///< Who controls this part of the tree, if not root.
};

/// `path` starts with a slash. Outer cgroups are asked about first, so nested containers never come up.
[[nodiscard]] Match recognise(const std::string& path);

/// crun puts the processes, and some of the limits, in a child named "container".
[[nodiscard]] inline bool may_have_child(Runtime runtime) {
    return runtime == Runtime::podman || runtime == Runtime::crio;
}

/// Whether a container of it starts as one process, and commands are run in it from outside.
[[nodiscard]] inline bool has_one_init(Runtime runtime) {
    return may_have_child(runtime) || runtime == Runtime::docker || runtime == Runtime::containerd;
}

/// Whether it is a cgroup of the host's own, which no container runtime made.
[[nodiscard]] inline bool is_plain(Runtime runtime) {
    return runtime == Runtime::cgroup || runtime == Runtime::systemd;
}

[[nodiscard]] std::string_view name_of(Runtime runtime);
[[nodiscard]] std::string_view name_of(Qos qos);

}  // namespace cgwarden::cgroup
