#include "agent/app/commands/commands.hpp"
#include "agent/app/rule_matches.hpp"
#include "agent/base/escape.hpp"
#include "agent/base/units.hpp"
#include "agent/runtime/files.hpp"
#include "cgroup/host.hpp"
#include "cgroup/members.hpp"
#include "cgroup/systemd.hpp"
#include "cgroup/tree.hpp"

#include <fmt/ranges.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <algorithm>

namespace cgwarden {
namespace {

using cgroup::Controller;

class Findings {
public:
    void note(const std::string& text) { text_ += "     " + printable(text) + "\n"; }
    void check(bool holds, const std::string& ability, const std::string& fix) {
        text_ += printable(holds ? "yes  " + ability : fmt::format("NO   {}: {}", ability, fix)) + "\n";
    }
    [[nodiscard]] const std::string& text() const { return text_; }

private:
    std::string text_;
};

void check_config(const Config& config, Findings& findings) {
    const auto queues = config.policy.queues.all().size();
    findings.check(true,
                   fmt::format("{} valid: {} mode, {} rule(s), {} queue(s)",
                               config.file.empty() ? "no config file; the defaults are" : config.file + " is",
                               name_of(config.mode), config.rules.all().size(), queues == 0 ? 0 : queues - 1),
                   "");
    if (queues > 0 && config.policy.queues.all()[0].here.absolute.capacity == 0) {
        findings.check(false,
                       fmt::format("queue capacities for the node label \"{}\"", config.policy.queues.node_label()),
                       "no queue has any, so none is guaranteed anything on this node");
    }
    for (const Rule& rule : config.rules.all()) {
        const auto& queue = rule.choices.queue;
        if (queue.value && !config.policy.queues.find_leaf(*queue.value)) {
            findings.check(false, fmt::format("queue \"{}\" of the {}", *queue.value, queue.source),
                           "there is no such leaf queue, so its containers count as having none");
        }
    }
}

std::string describe_matches(RuleMatches matches) {
    constexpr std::size_t most_names = 5;
    auto& names = matches.names;
    if (names.empty() && !matches.missed_service.empty())
        return fmt::format("nothing now; to match the service {}, write unit in place of name", matches.missed_service);
    if (names.empty()) return "nothing now";
    std::ranges::sort(names);
    const auto more = names.size() > most_names ? fmt::format(" and {} more", names.size() - most_names) : "";
    names.resize(std::min(names.size(), most_names));
    return fmt::format("{}{}", fmt::join(names, ", "), more);
}

/// Throws InputError for a rule that cannot match.
void check_rules(const Config& config, const AllMatches& matches, Findings& findings) {
    for (const Rule& rule : config.rules.all()) {
        const RuleMatches& own = matches.by_rule[config.rules.index_of(&rule)];
        if (own.names.empty() && !rule.flaw.empty()) throw InputError(fmt::format("{}: {}", rule.source, rule.flaw));
        findings.note(fmt::format("the {} matches {}", rule.source, describe_matches(own)));
    }
    if (matches.unnamed_containers > 0)
        findings.note(fmt::format("the rules may match {} more container(s), whose runtime did not name them in time",
                                  matches.unnamed_containers));
}

/// Why the agent could not name a pod's container; empty if it can.
std::string why_nameless(const cgroup::Match& container, const RuntimePaths& paths) {
    const Answer answer = identify_from_files(container, paths);
    if (answer.lookup == Lookup::failed) return answer.problem;
    if (answer.identity) return answer.identity->is_nameless() ? "their bundles hold no names" : "";
    if (container.runtime == cgroup::Runtime::docker || answer.made_by_docker)
        return ::access(paths.docker_socket.c_str(), F_OK) == 0
                   ? ""
                   : fmt::format("there is no {}; set [runtimes] docker_socket", paths.docker_socket);
    if (container.runtime == cgroup::Runtime::crio)
        return fmt::format("their bundles are not under {}; set [runtimes] crio_state", paths.crio_state);
    return fmt::format(
        "their bundles are not under {}, nor where k3s, RKE2, k0s or MicroK8s keep them; set [runtimes] "
        "containerd_state",
        paths.containerd_state);
}

void check_pods(const Config& config, const cgroup::Mounts& mounts, const std::vector<cgroup::TreeEvent>& containers,
                Findings& findings) {
    std::map<std::string, std::size_t> counts_by_problem;
    for (const cgroup::TreeEvent& container : containers) {
        const cgroup::Match match = cgroup::recognise(container.path);
        if (match.qos != cgroup::Qos::none &&
            cgroup::is_populated(cgroup::open_directory(mounts.tree + container.path), mounts.version) == true)
            ++counts_by_problem[why_nameless(match, config.runtimes)];
    }
    for (const auto& [problem, count] : counts_by_problem) {
        findings.check(problem.empty(), fmt::format("name {} container(s) of pods", count),
                       problem + ". Until then they are never preempted");
    }
}

/// Returns how many there are.
std::size_t check_containers(const Config& config, const cgroup::Mounts& mounts, Findings& findings) {
    cgroup::Tree tree(
        mounts, [&](const std::string& path) { return match_cgroup(config.rules, path).role; },
        [&](const std::string& problem) { findings.check(false, "follow the whole cgroup tree", problem); });
    auto containers = tree.rescan();
    std::erase_if(containers, [&](const cgroup::TreeEvent& found) { return !tree.is_container(found.path); });
    check_pods(config, mounts, containers, findings);
    return containers.size();
}

void check_isolation(const Config& config, const cgroup::Mounts& mounts, Findings& findings) {
    const bool has_pressure = cgroup::read_path(config.node.proc_root + "/pressure/io").has_value();
    findings.check(has_pressure && (mounts.is_v2() || !mounts.unified.empty()), "see stalls, and so defend disks",
                   has_pressure ? "boot with systemd.unified_cgroup_hierarchy=1" : "boot with psi=1");
    findings.check(mounts.is_v2() && mounts.offers(Controller::blkio), "slow all batch work on a disk",
                   mounts.offers(Controller::blkio)
                       ? "this needs cgroup v2; v1 cannot slow buffered writes, and some kernels count no reads there"
                       : "mount or delegate the io controller");
    findings.check(mounts.is_v2(), "protect services' cache with memory.low", "this needs cgroup v2");
    if (mounts.is_v2() && !mounts.protects_recursively)
        findings.note(
            "cgroup v2 is mounted without memory_recursiveprot, so a container's child cgroups are not protected");
    findings.check(cgroup::has_cpu_idle(mounts), "make batch work yield the CPU at once",
                   "cpu.idle needs Linux 5.15; until then batch work gets the lowest weight");
}

void check_kernel(const Config& config, const cgroup::Mounts& mounts, Findings& findings) {
    const auto containers = check_containers(config, mounts, findings);
    findings.note(fmt::format("cgroup v{} at {}, with {} container cgroup(s)", static_cast<int>(mounts.version),
                              config.node.cgroup_root, containers));
    findings.check(mounts.offers(Controller::memory), "measure memory",
                   "boot with cgroup_enable=memory, or delegate the memory controller");
    findings.check(mounts.offers(Controller::cpuacct), "measure CPU", "mount the cpuacct controller");
    findings.check(mounts.offers(Controller::cpu), "set CPU weights and throttle",
                   "mount or delegate the cpu controller");
    findings.check(mounts.offers(Controller::freezer), "freeze, and stop fork bombs", "mount the freezer controller");
    check_isolation(config, mounts, findings);
    findings.check(static_cast<bool>(cgroup::Fd(static_cast<int>(::syscall(SYS_pidfd_open, ::getpid(), 0)))),
                   "signal safely", "this needs Linux 5.3 or later, with pidfd_open allowed");
    findings.check(
        mounts.real && ::access(mounts.tree.c_str(), W_OK) == 0, "enforce",
        mounts.real ? "run as root, with a writable cgroup filesystem" : "cgroup_root is not a real cgroup filesystem");
    findings.note(cgroup::Systemd::manages(mounts)
                      ? "weights and throttles of systemd's units go through systemd"
                      : "systemd does not manage this tree, so settings are written directly");

    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    const auto wanted = 4 * containers + 512;
    findings.check(limit.rlim_max >= wanted, "hold every container's files open",
                   fmt::format("raise LimitNOFILE to {}; until then sampling costs more", wanted));
}

void check_surroundings(const Config& config, Findings& findings) {
    const auto memory = cgroup::Host(config.node.proc_root).read_memory();
    findings.check(memory.total_bytes && memory.available_bytes, "watch the host's memory",
                   fmt::format("{}/meminfo lacks MemTotal or MemAvailable; fix proc_root", config.node.proc_root));
    if (memory.total_bytes && config.node.memory_bytes > memory.total_bytes)
        findings.note("[node] memory is more than the host's " + format_size(memory.total_bytes));

    const auto writable = [](std::string path) {
        while (::access(path.c_str(), F_OK) != 0 && path.size() > 1)
            path.resize(std::max<std::size_t>(1, path.rfind('/')));
        return ::access(path.c_str(), W_OK) == 0;
    };
    findings.check(writable(config.node.state_dir), "keep a ledger and a control socket in " + config.node.state_dir,
                   "run as root, or set state_dir");
    if (config.output.file)
        findings.check(writable(*config.output.file), "write to " + *config.output.file,
                       "choose a place that this user may write to");
    const auto source = [&](const char* runtime, const std::string& path, int access) {
        if (::access(path.c_str(), F_OK) == 0)
            findings.check(::access(path.c_str(), access) == 0,
                           fmt::format("name {}'s containers from {}", runtime, path), "run as root");
    };
    source("Docker", config.runtimes.docker_socket, W_OK);
    source("Podman", config.runtimes.podman_storage, R_OK);
    source("containerd", config.runtimes.containerd_state, R_OK);
}

}  // namespace

int check_command(const Arguments& arguments) {
    const Config config = load_config(arguments.config);
    Findings findings;
    check_config(config, findings);
    std::optional<bool> tree_is_real;
    AllMatches matches{std::vector<RuleMatches>(config.rules.all().size())};
    try {
        const cgroup::Mounts mounts = cgroup::find_mounts(config.node.cgroup_root);
        check_kernel(config, mounts, findings);
        tree_is_real = mounts.real;
        matches = find_rule_matches(config);
    } catch (const std::runtime_error& error) {
        findings.check(false, "find containers", error.what());
    }
    check_surroundings(config, findings);
    check_rules(config, matches, findings);
    print(findings.text());
    if (!tree_is_real) return exit_failed;
    require_real_tree(config, *tree_is_real);
    return exit_done;
}

}  // namespace cgwarden
