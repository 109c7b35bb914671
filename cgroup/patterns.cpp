#include "cgroup/patterns.hpp"

#include "cgroup/exec_names.hpp"
#include "cgroup/unit_paths.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace cgwarden::cgroup {
namespace {

enum class Capture {
    hash,     ///< 64 hex digits: an id that the runtime can put a name to.
    name,     ///< The rest of the directory's name.
    step,     ///< BuildKit's 25 letters and digits.
    number,   ///< A number or a UUID.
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
    /// Null where the captured text is the name.
    std::string (*name_in)(const std::string& captured) = nullptr;
};

std::string step_name(const std::string& id) { return "buildkit-" + id.substr(0, 12); }
std::string apptainer_name(const std::string& pid) { return "apptainer-" + pid; }
std::string singularity_name(const std::string& pid) { return "singularity-" + pid; }

/// libvirt puts a number in front that changes at each start.
std::string domain_name(const std::string& machine) {
    const auto end = machine.find_first_not_of("0123456789");
    return end > 0 && end < machine.size() - 1 && machine[end] == '-' ? machine.substr(end + 1) : machine;
}

/// HTCondor spells out the slot's whole directory, and later versions add ".slice".
std::string slot_name(const std::string& directory) {
    const auto slot = directory.substr(directory.find("_slot") == std::string::npos ? 0 : directory.find("_slot") + 1);
    return slot.ends_with(".slice") ? slot.substr(0, slot.rfind('.')) : slot;
}

constexpr const char* anywhere = "*";
constexpr const char* in_pod = "*kubepods*pod*";

// The first row that fits wins. --cgroup-parent moves Docker's and Podman's containers anywhere.
constexpr std::array patterns{
    Pattern{Runtime::podman, anywhere, "libpod-conmon-", Capture::helper},
    Pattern{Runtime::podman, anywhere, "libpod-payload-", Capture::hash},
    Pattern{Runtime::podman, anywhere, "libpod-", Capture::hash, ".scope"},
    Pattern{Runtime::podman, anywhere, "libpod-", Capture::hash},
    Pattern{Runtime::docker, anywhere, "docker-", Capture::hash, ".scope"},
    Pattern{Runtime::docker, anywhere, "docker:", Capture::hash},
    Pattern{Runtime::buildkit, anywhere, "docker:", Capture::step, {}, step_name},
    Pattern{Runtime::buildkit, "*/buildkit", "", Capture::step, {}, step_name},
    Pattern{Runtime::crio, anywhere, "crio-conmon-", Capture::helper},
    Pattern{Runtime::crio, anywhere, "crio-", Capture::hash, ".scope"},
    Pattern{Runtime::crio, anywhere, "crio-", Capture::hash},
    Pattern{Runtime::containerd, anywhere, "cri-containerd-", Capture::hash, ".scope"},
    Pattern{Runtime::containerd, anywhere, "cri-containerd-", Capture::hash},
    Pattern{Runtime::containerd, anywhere, "cri-containerd:", Capture::hash},
    Pattern{Runtime::containerd, anywhere, "nerdctl-", Capture::hash, ".scope"},
    Pattern{Runtime::containerd, in_pod, "", Capture::hash},
    Pattern{Runtime::containerd, "/default", "", Capture::hash},
    Pattern{Runtime::containerd, "/k8s.io", "", Capture::hash},
    // A Podman pod under cgroupfs is a bare hash, with its containers below.
    Pattern{Runtime::podman, "*/libpod_parent", "", Capture::passage},
    Pattern{Runtime::docker, anywhere, "", Capture::hash},
    // ctr's containers, those of an ECS task with no Docker, and Talos's services.
    Pattern{Runtime::containerd, "/default", "", Capture::name},
    Pattern{Runtime::containerd, "/k8s.io", "", Capture::name},
    Pattern{Runtime::containerd, "/ecs/*", "", Capture::name},
    Pattern{Runtime::containerd, "/system", "", Capture::name},
    Pattern{Runtime::containerd, "/podruntime", "", Capture::name},
    Pattern{Runtime::lxc, anywhere, "lxc.monitor", Capture::helper},
    Pattern{Runtime::lxc, anywhere, "lxc.payload.", Capture::name},
    Pattern{Runtime::lxc, "/lxc.payload", "", Capture::name},
    Pattern{Runtime::lxc, "/lxc", "", Capture::name},
    Pattern{Runtime::nspawn, anywhere, "systemd-nspawn@", Capture::name, ".service"},
    Pattern{Runtime::qemu, anywhere, "machine-qemu\\x2d", Capture::name, ".scope", domain_name},
    Pattern{Runtime::qemu, anywhere, "qemu-", Capture::name, ".libvirt-qemu", domain_name},
    Pattern{Runtime::qemu, "/qemu.slice", "", Capture::number, ".scope"},
    Pattern{Runtime::lxc, anywhere, "machine-lxc\\x2d", Capture::name, ".scope", domain_name},
    Pattern{Runtime::lxc, anywhere, "lxc-", Capture::name, ".libvirt-lxc", domain_name},
    Pattern{Runtime::openvz, "/machine.slice", "", Capture::number},
    Pattern{Runtime::nspawn, "*/machine.slice", "machine-", Capture::name, ".scope"},
    Pattern{Runtime::nomad, "*/nomad.slice", "", Capture::name, ".scope"},
    Pattern{Runtime::nomad, "*/nomad.slice/*.slice", "", Capture::name, ".scope"},
    Pattern{Runtime::nomad, "/nomad", "", Capture::name},
    Pattern{Runtime::slurm, "*slurmstepd.scope", "system", Capture::helper},
    Pattern{Runtime::slurm, "*slurmstepd.scope", "job_", Capture::whole},
    Pattern{Runtime::slurm, "*slurmstepd.scope", "s", Capture::whole},
    Pattern{Runtime::slurm, "*/slurm*/uid_*", "job_", Capture::whole},
    Pattern{Runtime::htcondor, "*/htcondor", "", Capture::name, {}, slot_name},
    Pattern{Runtime::apptainer, anywhere, "apptainer-", Capture::number, ".scope", apptainer_name},
    Pattern{Runtime::apptainer, anywhere, "singularity-", Capture::number, ".scope", singularity_name},
    Pattern{Runtime::apptainer, "/apptainer", "", Capture::number, {}, apptainer_name},
    Pattern{Runtime::apptainer, "/singularity", "", Capture::number, {}, singularity_name},
    Pattern{Runtime::yarn, "*/hadoop-yarn", "container_", Capture::whole},
    Pattern{Runtime::garden, "*/garden/good", "", Capture::name},
    Pattern{Runtime::garden, "*/garden-*/good", "", Capture::name},
    Pattern{Runtime::garden, "*/garden", "", Capture::name},
    Pattern{Runtime::garden, "*/garden-*", "", Capture::name},
};

constexpr std::string_view hex_digits = "0123456789abcdef";

bool fits(Capture capture, std::string_view text) {
    const auto is_made_of = [&](std::string_view letters) { return text.find_first_not_of(letters) == text.npos; };
    if (capture == Capture::hash) return text.size() == 64 && is_made_of(hex_digits);
    if (capture == Capture::step) return text.size() == 25 && is_made_of("0123456789abcdefghijklmnopqrstuvwxyz");
    if (capture == Capture::number)
        return !text.empty() && is_made_of(text.size() == 36 ? "0123456789abcdef-" : "0123456789");
    return capture != Capture::name || !text.empty();
}

/// kubelet gives a static pod a plain hash as its uid, where the API server gives a UUID with dashes.
bool names_static_pod(std::string_view path) {
    constexpr std::size_t uid_digits = 32;
    const auto pod = path.rfind("pod");
    if (pod == std::string_view::npos) return false;
    const auto uid = path.substr(pod + std::string_view("pod").size());
    return uid.find_first_not_of(hex_digits) == uid_digits;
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
    if (leaf.starts_with(exec_prefix)) {
        const ExecName job = parse_exec_path(path);
        return {Role::container, Runtime::exec, job.name + "-" + job.tag, job.name, {}, {}, {}, match.rootless_user};
    }
    for (const Pattern& pattern : patterns) {
        if (leaf.size() < pattern.prefix.size() + pattern.suffix.size() || !leaf.starts_with(pattern.prefix) ||
            !leaf.ends_with(pattern.suffix))
            continue;
        const auto middle =
            leaf.substr(pattern.prefix.size(), leaf.size() - pattern.prefix.size() - pattern.suffix.size());
        if (!fits(pattern.capture, middle) || ::fnmatch(pattern.parent, parent.c_str(), 0) != 0) continue;

        if (pattern.capture == Capture::passage) return match;
        match.role = pattern.capture == Capture::helper ? Role::helper : Role::container;
        if (pattern.runtime == Runtime::garden) match.role = garden_exception(parent, leaf).value_or(Role::container);
        if (match.role != Role::container) return match;
        match.runtime = pattern.runtime;
        match.id = pattern.capture == Capture::whole ? std::string(leaf) : unescape_unit(middle);
        if (pattern.capture != Capture::hash)
            match.name = pattern.name_in != nullptr ? pattern.name_in(match.id) : match.id;
        match.has_own_parent = is_own_parent(parent, leaf);
        match.qos = qos_in(path);
        match.in_static_pod = match.qos != Qos::none && names_static_pod(path);
        return match;
    }
    if (const auto unit = path.ends_with(".service") ? system_unit_of(path) : std::nullopt)
        return {Role::service, Runtime::systemd, path.substr(1), *unit};
    return match;
}

std::string_view name_of(Runtime runtime) {
    constexpr std::array names{"cgroup",   "docker", "podman",    "containerd", "cri-o",  "lxc",
                               "nspawn",   "nomad",  "slurm",     "yarn",       "garden", "systemd",
                               "buildkit", "qemu",   "apptainer", "htcondor",   "openvz", "exec"};
    return names.at(static_cast<std::size_t>(runtime));
}

std::string_view name_of(Qos qos) {
    constexpr std::array names{"", "Guaranteed", "Burstable", "BestEffort"};
    return names.at(static_cast<std::size_t>(qos));
}

}  // namespace cgwarden::cgroup
