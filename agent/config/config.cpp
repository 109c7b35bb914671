#include "agent/config/config.hpp"

#include "agent/base/errors.hpp"
#include "agent/base/input_file.hpp"
#include "agent/config/section.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <grp.h>
#include <unistd.h>

#include <algorithm>

namespace cgwarden {
namespace {

constexpr std::int64_t hour_ms = 3'600'000;
constexpr std::int64_t shortest_interval_ms = 10;
constexpr std::size_t max_rules = 10'000;
constexpr std::size_t max_queues = 10'000;
constexpr std::size_t max_node_labels = 64;
constexpr Range above_zero_to_one{0, 1, true};
constexpr Range zero_to_one{0, 1};
constexpr Range percent{0, 100};
constexpr Range core_count{0.001, 100'000};

void read_node(Section& section, NodeConfig& node, std::string& label) {
    node.memory_bytes = section.size_bytes("memory");
    node.cores = section.number("cores", core_count);
    node.vcores = section.number("vcores", core_count);
    set_if(label, section.text("label"));
    set_if(node.cgroup_root, section.path("cgroup_root"));
    set_if(node.proc_root, section.path("proc_root"));
    set_if(node.state_dir, section.path("state_dir"));
}

void read_shares(Section& section, policy::ShareSettings& shares) {
    set_if(shares.memory_per_core_bytes, section.size_bytes("memory_per_core"));
    set_if(shares.min_memory_bytes, section.size_bytes("min_memory"));
    shares.max_memory_bytes = section.size_bytes("max_memory");
    if (shares.max_memory_bytes && shares.max_memory_bytes < shares.min_memory_bytes) {
        section.reject("max_memory", "at least min_memory, which is " + format_size(shares.min_memory_bytes));
    }
}

void read_preemption(Section& section, policy::Settings& settings) {
    set_if(settings.preemption.memory, section.fraction("memory_threshold", above_zero_to_one));
    set_if(settings.preemption.cpu, section.fraction("cpu_threshold", above_zero_to_one));
    set_if(settings.max_cpu_overruns, section.integer("max_cpu_overruns", 0, 1'000'000));
    set_if(settings.cpu_action, section.choice<policy::CpuAction>("cpu_action"));
    set_if(settings.memory_action, section.choice<policy::MemoryAction>("memory_action"));
    set_if(settings.max_pause_ms, section.duration_ms("max_pause", 100, 24 * hour_ms));
    set_if(settings.grace_ms, section.duration_ms("grace", 0, hour_ms));
    const auto just_under = [](double threshold) { return std::max(threshold - 0.1, threshold / 2); };
    settings.admission = {just_under(settings.preemption.memory), just_under(settings.preemption.cpu)};
}

void read_admission(Section& section, Config& config) {
    const auto read_threshold = [&](const char* key, double policy::Thresholds::*which) {
        const auto threshold = section.fraction(key, above_zero_to_one);
        const double preemption = config.policy.preemption.*which;
        if (threshold >= preemption)
            section.reject(key, fmt::format("a number under preemption.{}, which is {:g}", key, preemption));
        set_if(config.policy.admission.*which, threshold);
    };
    read_threshold("memory_threshold", &policy::Thresholds::memory);
    read_threshold("cpu_threshold", &policy::Thresholds::cpu);
    set_if(config.policy.lease_ms, section.duration_ms("lease", 100, hour_ms));
    if (const auto name = section.text("group")) {
        const group* found = ::getgrnam(name->c_str());
        if (found == nullptr) section.reject("group", "the name of a group on this host");
        config.admission_group = found->gr_gid;
    }
}

std::optional<Endpoint> parse_endpoint(const std::string& text) {
    const auto colon = text.rfind(':');
    const auto port = colon == std::string::npos ? std::nullopt : parse_integer(text.substr(colon + 1));
    if (port < 1 || port > 65'535) return {};
    std::string address = text.substr(0, colon);
    if (address.empty()) address = "0.0.0.0";
    if (address == "localhost") address = "127.0.0.1";
    const bool is_v6 = address.starts_with('[') && address.ends_with(']');
    if (is_v6) address = address.substr(1, address.size() - 2);
    in6_addr bytes{};
    if (::inet_pton(is_v6 ? AF_INET6 : AF_INET, address.c_str(), &bytes) != 1) return {};
    return Endpoint{address, static_cast<std::uint16_t>(*port)};
}

void read_output(Section& section, OutputConfig& output) {
    set_if(output.interval_ms, section.duration_ms("interval", shortest_interval_ms, 24 * hour_ms));
    output.file = section.path("file");
    set_if(output.format, section.choice<OutputFormat>("format"));
    if (const auto address = section.text("prometheus")) {
        output.prometheus = parse_endpoint(*address);
        if (!output.prometheus)
            section.reject("prometheus", R"(an IP address and a port, such as "127.0.0.1:9877" or "[::1]:9877")");
    }
    set_if(output.prometheus_labels, section.texts("prometheus_labels"));
}

void read_runtimes(Section& section, RuntimePaths& paths) {
    set_if(paths.docker_socket, section.path("docker_socket"));
    set_if(paths.podman_socket, section.path("podman_socket"));
    set_if(paths.podman_storage, section.path("podman_storage"));
    set_if(paths.containerd_state, section.path("containerd_state"));
    set_if(paths.crio_state, section.path("crio_state"));
}

std::optional<std::string> read_path_glob(Section& section, const std::string& cgroup_root) {
    auto glob = section.text("path");
    if (!glob) return {};
    if (glob->starts_with(cgroup_root + "/")) glob->erase(0, cgroup_root.size());
    glob->erase(0, glob->find_first_not_of('/'));
    glob->erase(glob->find_last_not_of('/') + 1);
    if (glob->empty() || glob->find("**") != std::string::npos)
        section.reject("path", "a glob below the cgroup root, with one * for each level");
    return glob;
}

std::string flaw_in_path(const std::string& glob) {
    const std::string levels = "/" + glob + "/";
    const auto has = [&](const char* part) { return levels.find(part) != std::string::npos; };
    if (has("/../") || has("/./") || has("//"))
        return fmt::format(
            R"(path = "{}" can never match; write it from the cgroup root down, as `cgwarden explain` shows it, with no "." or "..")",
            glob);
    if (glob.find('/') == std::string::npos && (glob.ends_with(".service") || glob.ends_with(".scope")))
        return fmt::format(
            R"(path = "{0}" cannot match a unit that is in a slice, as nearly all are; write unit = "{0}")", glob);
    return {};
}

std::optional<std::string> read_unit_glob(Section& section) {
    auto glob = section.text("unit");
    if (!glob) return {};
    if (glob->ends_with(".slice"))
        section.reject("unit",
                       R"(a service or a scope; for all that is in a slice, write a path such as "batch.slice/*")");
    const bool runs_nothing = std::ranges::any_of(std::array{".timer", ".socket", ".target", ".path", ".mount"},
                                                  [&](const char* kind) { return glob->ends_with(kind); });
    if (runs_nothing || glob->find_first_of("/ ") != std::string::npos)
        section.reject("unit", R"(a glob on the name of one service or scope, such as "backup-*.service")");
    return glob;
}

void read_rule(Section& section, Config& config) {
    if (config.rules.all().size() == max_rules) section.fail(fmt::format("more than {} rules", max_rules));
    Rule rule;
    rule.path = read_path_glob(section, config.node.cgroup_root);
    if (rule.path) rule.flaw = flaw_in_path(*rule.path);
    rule.unit = read_unit_glob(section);
    rule.name = section.text("name");
    rule.image = section.text("image");
    rule.labels = section.pairs("labels");

    const std::string& source = rule.source = "rule at " + section.place();
    const auto name = [&](const char* key) {
        auto value = section.text(key);
        if (value && value->size() > max_name_bytes)
            section.reject(key, fmt::format("a name of at most {} bytes", max_name_bytes));
        return value;
    };
    Choices& choices = rule.choices;
    choices.service_class.offer(section.choice<policy::Class>("class"), source);
    choices.memory_request_bytes.offer(section.size_bytes("memory_request"), source);
    choices.priority.offer(section.integer("priority", -max_priority, max_priority), source);
    choices.queue.offer(name("queue"), source);
    choices.app.offer(name("app"), source);
    choices.user.offer(name("user"), source);
    choices.vcores.offer(section.number("vcores", core_count), source);
    choices.shares.offer(section.flag("shares"), source);
    choices.memory_action.offer(section.choice<policy::MemoryAction>("memory_action"), source);
    choices.grace_ms.offer(section.duration_ms("grace", 0, hour_ms), source);
    section.reject_unknown_keys();
    if (!rule.path && !rule.unit && !rule.needs_runtime())
        section.fail("a [[containers]] rule needs a path, unit, name, image or labels to match on");
    config.rules.add(std::move(rule));
}

policy::Capacities read_capacities(Section& section) {
    policy::Capacities capacities;
    set_if(capacities.capacity, section.number("capacity", percent));
    set_if(capacities.maximum, section.number("maximum_capacity", percent));
    return capacities;
}

struct QueueIndex {
    std::map<std::string, std::string> places;  ///< By queue path.
    std::set<std::string> node_labels;
};

std::vector<policy::QueueSpec> read_queues(Section& parent, const std::string& parent_path, QueueIndex& index) {
    std::vector<policy::QueueSpec> specs;
    parent.each_named("queues", [&](const std::string& name, Section& section) {
        const auto path = parent_path + "." + name;
        index.places.emplace(parent_path, section.place());
        index.places[path] = section.place();
        if (index.places.size() > max_queues + 1) section.fail(fmt::format("more than {} queues", max_queues));
        policy::QueueSpec& spec = specs.emplace_back();
        spec.name = name;
        spec.capacities[""] = read_capacities(section);
        section.each_named("label", [&](const std::string& label, Section& column) {
            index.node_labels.insert(label);
            if (index.node_labels.size() > max_node_labels)
                column.fail(fmt::format("more than {} node labels", max_node_labels));
            spec.capacities[label] = read_capacities(column);
        });
        if (const auto labels = section.texts("labels")) spec.labels.emplace(labels->begin(), labels->end());
        spec.preemptable = section.flag("preemptable");
        spec.minimum_user_limit_percent = section.number("minimum_user_limit_percent", percent);
        spec.user_limit_factor = section.number("user_limit_factor", {0, 10'000, true});
        spec.children = read_queues(section, path, index);
    });
    return specs;
}

void read_queue_preemption(Section& section, policy::QueuePreemptionSettings& settings) {
    set_if(settings.minimum_allocation_bytes, section.size_bytes("minimum_allocation"));
    set_if(settings.per_round, section.fraction("per_round", above_zero_to_one));
    set_if(settings.dead_zone, section.fraction("dead_zone", {0, 10}));
    set_if(settings.termination_factor, section.fraction("termination_factor", above_zero_to_one));
    set_if(settings.warning_ms, section.duration_ms("warning", 0, hour_ms));
    section.table("within_queue", [&](Section& within) {
        set_if(settings.within_queue.enabled, within.flag("enabled"));
        set_if(settings.within_queue.minimum_threshold, within.fraction("minimum_threshold", zero_to_one));
        set_if(settings.within_queue.max_limit, within.fraction("max_limit", zero_to_one));
        set_if(settings.within_queue.order, within.choice<policy::QueueOrder>("order"));
    });
}

Config read_config(std::string_view text, const std::string& file, std::set<std::string>& keys_seen) {
    Config config;
    config.file = file;
    std::string node_label;
    std::vector<policy::QueueSpec> queues;
    QueueIndex queue_index;
    Section::read_document(text, file, keys_seen, [&](Section& top) {
        set_if(config.mode, top.choice<Mode>("mode"));
        set_if(config.policy.interval_ms, top.duration_ms("interval", shortest_interval_ms, hour_ms));
        top.table("node", [&](Section& section) { read_node(section, config.node, node_label); });
        top.table("shares", [&](Section& section) { read_shares(section, config.policy.shares); });
        top.table("preemption", [&](Section& section) { read_preemption(section, config.policy); });
        top.table("admission", [&](Section& section) { read_admission(section, config); });
        top.table("output", [&](Section& section) { read_output(section, config.output); });
        top.table("runtimes", [&](Section& section) { read_runtimes(section, config.runtimes); });
        top.each_in_array("containers", [&](Section& section) { read_rule(section, config); });
        queues = read_queues(top, "root", queue_index);
        top.table("queue_preemption",
                  [&](Section& section) { read_queue_preemption(section, config.policy.queue_preemption); });
    });
    config.runtimes.host_root = config.node.proc_root + "/1/root";
    try {
        config.policy.queues = policy::QueueTree(queues, node_label);
    } catch (const policy::QueueError& error) {
        throw InputError(fmt::format("{}: {}", queue_index.places[error.queue_path], error.what()));
    }
    return config;
}

}  // namespace

Config parse_config(std::string_view text, const std::string& file) {
    std::set<std::string> keys_seen;
    return read_config(text, file, keys_seen);
}

Config load_config(const std::string& path) {
    if (path.empty() && ::access(default_config_path, F_OK) != 0 && errno == ENOENT) return {};
    const std::string file = path.empty() ? default_config_path : path;
    return parse_config(read_input_file(file, max_config_bytes), file);
}

std::set<std::string> config_keys() {
    // The parser asks for a table's keys only if the table is there.
    constexpr std::string_view every_table = R"(
        node = {}
        shares = {}
        preemption = {}
        admission = {}
        output = {}
        runtimes = {}
        containers = [{ name = "x" }]
        queues.NAME = { capacity = 100, label.NAME = {} }
        queue_preemption.within_queue = {})";
    std::set<std::string> keys;
    read_config(every_table, "", keys);
    return keys;
}

void require_real_tree(const Config& config, bool tree_is_real) {
    if (config.mode != Mode::enforce || tree_is_real) return;
    throw InputError(
        fmt::format("mode = \"enforce\" needs a real cgroup filesystem, and {} is not one", config.node.cgroup_root));
}

void apply_node_config(const NodeConfig& config, policy::Node& node) {
    set_if(node.memory_capacity_bytes, config.memory_bytes);
    if (config.cores) node.vcores = node.cores = *config.cores;
    set_if(node.vcores, config.vcores);
}

}  // namespace cgwarden
