#include "cgroup/patterns.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace cgwarden::cgroup {
namespace {

enum class Capture {
    hash,     ///< 64 hex digits: an id that the runtime can put a name to.
    name,     ///< The rest of the directory's name.
    whole,    ///< The directory's name, with its prefix.
    helper,   ///< Not a container, and nothing below is.
    passage,  ///< Not a container, whatever later rows say.
};

struct Pattern {
    Runtime runtime;
    const char* parent;  ///< A glob whose stars cross slashes.
    std::string_view prefix;
    Capture capture;
    std::string_view suffix = {};
};

constexpr const char* anywhere = "*";
constexpr const char* in_pod = "*kubepods*pod*";

// The first row that fits wins. --cgroup-parent moves Docker's and Podman's containers anywhere.
constexpr std::array patterns{
    Pattern{Runtime::podman, anywhere, "libpod-conmon-", Capture::helper},
    Pattern{Runtime::podman, anywhere, "libpod-payload-", Capture::hash},
    Pattern{Runtime::podman, anywhere, "libpod-", Capture::hash, ".scope"},
    Pattern{Runtime::podman, anywhere, "libpod-", Capture::hash},
    Pattern{Runtime::docker, anywhere, "docker-", Capture::hash, ".scope"},
    Pattern{Runtime::crio, anywhere, "crio-conmon-", Capture::helper},
    Pattern{Runtime::crio, anywhere, "crio-", Capture::hash, ".scope"},
    Pattern{Runtime::crio, anywhere, "crio-", Capture::hash},
    Pattern{Runtime::containerd, anywhere, "cri-containerd-", Capture::hash, ".scope"},
    Pattern{Runtime::containerd, anywhere, "cri-containerd:", Capture::hash},
    Pattern{Runtime::containerd, anywhere, "nerdctl-", Capture::hash, ".scope"},
    Pattern{Runtime::containerd, in_pod, "", Capture::hash},
    Pattern{Runtime::containerd, "/default", "", Capture::hash},
    Pattern{Runtime::containerd, "/k8s.io", "", Capture::hash},
    // A Podman pod under cgroupfs is a bare hash, with its containers below.
    Pattern{Runtime::podman, "*/libpod_parent", "", Capture::passage},
    Pattern{Runtime::docker, anywhere, "", Capture::hash},
    Pattern{Runtime::lxc, anywhere, "lxc.monitor", Capture::helper},
    Pattern{Runtime::lxc, anywhere, "lxc.payload.", Capture::name},
    Pattern{Runtime::lxc, "/lxc.payload", "", Capture::name},
    Pattern{Runtime::lxc, "/lxc", "", Capture::name},
    Pattern{Runtime::nspawn, anywhere, "systemd-nspawn@", Capture::name, ".service"},
    Pattern{Runtime::nspawn, "*/machine.slice", "machine-qemu\\x2d", Capture::helper},
    Pattern{Runtime::nspawn, "*/machine.slice", "machine-", Capture::name, ".scope"},
    Pattern{Runtime::nomad, "*/nomad.slice", "", Capture::name, ".scope"},
    Pattern{Runtime::nomad, "*/nomad.slice/*.slice", "", Capture::name, ".scope"},
    Pattern{Runtime::nomad, "/nomad", "", Capture::name},
    Pattern{Runtime::slurm, "*slurmstepd.scope", "system", Capture::helper},
    Pattern{Runtime::slurm, "*slurmstepd.scope", "job_", Capture::whole},
    Pattern{Runtime::slurm, "*slurmstepd.scope", "s", Capture::whole},
    Pattern{Runtime::slurm, "*/slurm*/uid_*", "job_", Capture::whole},
    Pattern{Runtime::yarn, "*/hadoop-yarn", "container_", Capture::whole},
    Pattern{Runtime::garden, "*/garden/good", "", Capture::name},
    Pattern{Runtime::garden, "*/garden-*/good", "", Capture::name},
    Pattern{Runtime::garden, "*/garden", "", Capture::name},
    Pattern{Runtime::garden, "*/garden-*", "", Capture::name},
};

constexpr std::string_view hex_digits = "0123456789abcdef";

bool is_hash(std::string_view text) {
    return text.size() == 64 && text.find_first_not_of(hex_digits) == std::string_view::npos;
}

/// kubelet gives a static pod a plain hash as its uid, where the API server gives a UUID with dashes.
bool names_static_pod(std::string_view path) {
    constexpr std::size_t uid_digits = 32;
    const auto pod = path.rfind("pod");
    if (pod == std::string_view::npos) return false;
    const auto uid = path.substr(pod + std::string_view("pod").size());
    return uid.find_first_not_of(hex_digits) == uid_digits;
}

/// systemd writes a dash in a unit name as \x2d.
std::string unescape_unit(std::string_view text) {
    std::string plain;
    while (!text.empty()) {
        unsigned char byte = 0;
        const bool escaped = text.size() >= 4 && text.starts_with("\\x") &&
                             std::from_chars(&text[2], text.data() + 4, byte, 16).ptr == text.data() + 4;
        plain += escaped ? static_cast<char>(byte) : text[0];
        text.remove_prefix(escaped ? 4 : 1);
    }
    return plain;
}

Qos qos_in(std::string_view path) {
    const auto pods = path.find("kubepods");
    if (pods == std::string_view::npos) return Qos::none;
    path.remove_prefix(pods);
    const auto has = [&](std::string_view part) { return path.find(part) != std::string_view::npos; };
    if (has("kubepods/besteffort/") || has("kubepods-besteffort-pod")) return Qos::besteffort;
    return has("kubepods/burstable/") || has("kubepods-burstable-pod") ? Qos::burstable : Qos::guaranteed;
}

std::optional<uid_t> manager_in(std::string_view path) {
    constexpr std::string_view marker = "/user@";
    const auto start = path.find(marker);
    if (start == std::string_view::npos) return {};
    uid_t user = 0;
    std::from_chars(path.data() + start + marker.size(), path.data() + path.size(), user);
    return user == 0 ? std::nullopt : std::optional(user);
}

/// Garden's two throttling groups sit among its containers, and a systemd unit may merely share its name.
std::optional<Role> garden_exception(std::string_view parent, std::string_view leaf) {
    if (leaf == "good" || parent.substr(parent.rfind("/garden")).find('.') != std::string_view::npos)
        return Role::branch;
    return leaf == "bad" ? std::optional(Role::helper) : std::nullopt;
}

/// A Quadlet service, and an ECS task under each of the two cgroup drivers.
bool is_own_parent(const std::string& parent, std::string_view leaf) {
    return (parent.ends_with(".service") && leaf.starts_with("libpod-payload-")) ||
           ::fnmatch("/ecs/*", parent.c_str(), FNM_PATHNAME) == 0 ||
           ::fnmatch("/ecstasks.slice/*", parent.c_str(), FNM_PATHNAME) == 0;
}

}  // namespace

Match recognise(const std::string& path) {
    const auto slash = path.rfind('/');
    const std::string parent = path.substr(0, slash);
    std::string_view leaf = std::string_view(path).substr(slash + 1);
    // containerd with the cgroupfs driver under a kubelet with the systemd one: "POD.slice:cri-containerd:ID".
    if (const auto joint = leaf.find(".slice:"); joint != std::string_view::npos)
        leaf.remove_prefix(joint + std::string_view(".slice:").size());

    Match match;
    match.rootless_user = manager_in(path);
    for (const Pattern& pattern : patterns) {
        if (leaf.size() < pattern.prefix.size() + pattern.suffix.size() || !leaf.starts_with(pattern.prefix) ||
            !leaf.ends_with(pattern.suffix))
            continue;
        const auto middle =
            leaf.substr(pattern.prefix.size(), leaf.size() - pattern.prefix.size() - pattern.suffix.size());
        const bool fits =
            pattern.capture == Capture::hash ? is_hash(middle) : pattern.capture != Capture::name || !middle.empty();
        if (!fits || ::fnmatch(pattern.parent, parent.c_str(), 0) != 0) continue;

        if (pattern.capture == Capture::passage) return match;
        match.role = pattern.capture == Capture::helper ? Role::helper : Role::container;
        if (pattern.runtime == Runtime::garden) match.role = garden_exception(parent, leaf).value_or(Role::container);
        if (match.role != Role::container) return match;
        match.runtime = pattern.runtime;
        match.id = pattern.capture == Capture::whole ? std::string(leaf) : unescape_unit(middle);
        if (pattern.capture != Capture::hash) match.name = match.id;
        match.has_own_parent = is_own_parent(parent, leaf);
        match.qos = qos_in(path);
        match.in_static_pod = match.qos != Qos::none && names_static_pod(path);
        return match;
    }
    return match;
}

std::string_view name_of(Runtime runtime) {
    constexpr std::array names{"cgroup", "docker", "podman", "containerd", "cri-o", "lxc",
                               "nspawn", "nomad",  "slurm",  "yarn",       "garden"};
    return names.at(static_cast<std::size_t>(runtime));
}

std::string_view name_of(Qos qos) {
    constexpr std::array names{"", "Guaranteed", "Burstable", "BestEffort"};
    return names.at(static_cast<std::size_t>(qos));
}

}  // namespace cgwarden::cgroup
