// libFuzzer's way into each parser that the project wrote. FUZZ_TARGET picks one.
#include "agent/base/escape.hpp"
#include "agent/base/units.hpp"
#include "agent/config/config.hpp"
#include "agent/config/yarn_import.hpp"
#include "agent/control/request.hpp"
#include "agent/records/writer.hpp"
#include "agent/replay/replayer.hpp"
#include "agent/replay/what_if.hpp"
#include "agent/report/metrics/exposition.hpp"
#include "agent/runtime/bolt.hpp"
#include "agent/runtime/identity.hpp"
#include "cgroup/knobs.hpp"
#include "cgroup/process.hpp"

namespace cgwarden {
namespace {

void require(bool holds) {
    if (!holds) std::abort();
}

void kernel_files(const std::string& text) {
    using namespace cgroup;
    for (const auto version : {Version::v1, Version::v2})
        require(parse_memory_stat(text, version).unreclaimable_bytes.value_or(0) >= 0);
    for (const pid_t pid : parse_pids(text)) require(pid > 0);
    require(parse_cpu_max(text).period_us > 0 && parse_meminfo(text).committed_bytes >= 0);
    std::ignore = std::tuple(parse_limit(text), parse_cpu_stat(text), parse_shrinkable_arc_bytes(text),
                             parse_start_ticks(text), parse_pressure(text), parse_net_dev(text));
    std::ignore = std::tuple(parse_zoneinfo(text), parse_process_status(text), parse_tmpfs_mounts(text),
                             parse_nameless_mappings(text), parse_cpu_times(text), parse_block_stat(text),
                             parse_device_limit(text, "8:0", " rbps="));
    std::vector<DeviceIo> devices;
    parse_io_stat(text, devices);
    parse_blkio(text, &DeviceIo::reads, &DeviceIo::writes, devices);
}

void units(const std::string& text) {
    if (const auto bytes = parse_size_bytes(text))
        require(*bytes >= 0 && parse_size_bytes(format_size(bytes)).has_value());
    if (const auto ms = parse_duration_ms(text))
        require(*ms >= 0 && parse_duration_ms(format_duration(*ms)).has_value());
    if (const auto ms = parse_rfc3339_ms(text)) std::ignore = format_rfc3339(*ms);
    require((fit(text, 9) + label("name", text)).find_first_of("\033\n") == std::string::npos);
}

void paths(const std::string& text) {
    const cgroup::Match match = cgroup::recognise("/" + text);
    require(match.role != cgroup::Role::container || !match.id.empty());
    std::ignore = cgroup::system_unit_of("/" + text);
}

void replay(const std::string& text) {
    static const Config config = parse_config(
        "preemption.max_cpu_overruns = 0\nqueue_preemption = { warning = '0s', within_queue.enabled = true }\n"
        "queues.a = { capacity = 50, minimum_user_limit_percent = 10 }\nqueues.b.capacity = 50",
        "");
    WhatIf what_if(config.policy);
    Replayer replayer(config, "",
                      [&](const Stamp& stamp, const policy::Snapshot& snapshot, const policy::Plan& plan,
                          const policy::History& history) {
                          what_if.add(stamp, snapshot, plan, history);
                          std::ignore =
                              record_line("node", stamp, snapshot.node, summarise(plan.load, history, snapshot.node));
                          for (const auto& action : plan.actions) {
                              require(policy::is_ranking(action.verb) || action.verb == policy::Verb::release ||
                                      action.verb == policy::Verb::kill || !action.profile ||
                                      action.profile->service_class == policy::Class::opportunistic);
                          }
                      });
    for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
        end = std::min(text.find('\n', start), text.size());
        replayer.feed(std::string_view(text).substr(start, end - start), 1);
    }
    std::ignore = what_if.as_json(replayer.finish()) + what_if.as_text();
}

void requests(const std::string& text) {
    const auto once = format_request(parse_request(text));
    require(format_request(parse_request(once)) == once);
}

void configs(const std::string& text) {
    if (text.starts_with('<')) {
        std::ignore = import_yarn_queues(text, "");
    } else {
        std::ignore = parse_config(text, "");
    }
}

void runtimes(const std::string& text) {
    std::ignore = std::tuple(parse_engine_inspect(text), parse_podman_config(text), parse_oci_bundle(text),
                             parse_engine_event(text).id);
    try {
        std::ignore = bolt_lookup(
            [&](std::uint64_t offset, std::size_t size) { return text.substr(std::min(offset, text.size()), size); },
            {"ctr", "id", "config"});
    } catch (const std::exception&) {
        // That is how it reports a damaged file.
    }
}

}  // namespace
}  // namespace cgwarden

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) try {
    using namespace cgwarden;
    static const auto target = [] {
        use_utf8();
        const std::map<std::string, void (*)(const std::string&)> targets{
            {"kernel_files", kernel_files}, {"units", units},     {"paths", paths},      {"replay", replay},
            {"requests", requests},         {"configs", configs}, {"runtimes", runtimes}};
        return targets.at(std::getenv("FUZZ_TARGET"));
    }();
    target({bytes, size});
    return 0;
} catch (const cgwarden::InputError&) {
    return 0;
}
