#include "cgroup/details.hpp"

#include "cgroup/members.hpp"
#include "cgroup/stalls.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>

namespace cgwarden::cgroup {
namespace {

void read_v2(const Fd& directory, Details& details) {
    const CpuStat cpu = parse_cpu_stat(read_at(directory, "cpu.stat"));
    details.cpu_user_us = cpu.user_us;
    details.cpu_system_us = cpu.system_us;
    details.memory_peak_bytes = parse_limit(read_at(directory, "memory.peak"));
    details.swap_limit_bytes = parse_limit(read_at(directory, "memory.swap.max"));
    details.cpu_pressure = parse_pressure(read_at(directory, "cpu.pressure"));
    details.memory_pressure = parse_pressure(read_at(directory, "memory.pressure"));
    details.io_pressure = parse_pressure(read_at(directory, "io.pressure"));
}

void read_v1(Directories& group, Details& details) {
    const auto cpu_text = read_at(group.of(Controller::cpuacct), "cpuacct.stat");
    const auto to_us = [](Count ticks) { return ticks ? *ticks * (1'000'000 / ::sysconf(_SC_CLK_TCK)) : Count{}; };
    details.cpu_user_us = to_us(parse_keyed(cpu_text, "user"));
    details.cpu_system_us = to_us(parse_keyed(cpu_text, "system"));
    const Fd& memory = group.of(Controller::memory);
    details.memory_peak_bytes = parse_limit(read_at(memory, "memory.max_usage_in_bytes"));
    details.swap_limit_bytes = parse_limit(read_at(memory, "memory.memsw.limit_in_bytes"));
}

/// With many threads, each that is read stands for those up to the next.
TaskStates read_task_states(const std::vector<pid_t>& threads, const std::string& proc_root) {
    constexpr std::size_t most_probes = 32;
    constexpr std::string_view key = "\nState:\t";
    const auto stride = (threads.size() + most_probes - 1) / most_probes;
    TaskStates states;
    for (std::size_t index = 0; index < threads.size(); index += stride) {
        // Not `stat`, which waits for a thread that is held up inside exec.
        const auto status = read_path(fmt::format("{}/{}/status", proc_root, threads[index])).value_or("");
        const auto at = status.find(key);
        const auto state = at == status.npos ? "" : status.substr(at + key.size(), 1);
        const auto count = static_cast<std::int32_t>(std::min(stride, threads.size() - index));
        if (state == "R") states.running += count;
        if (state == "S" || state == "I") states.sleeping += count;
        if (state == "D") states.uninterruptible += count;
        if (state == "T" || state == "t") states.stopped += count;
    }
    return states;
}

}  // namespace

Details read_details(const Address& group, const std::string& proc_root, const Details* before_rest) {
    Details details;
    Directories directories(group);
    if (group.mounts->is_v2()) {
        read_v2(directories.of(Controller::memory), details);
    } else {
        read_v1(directories, details);
    }
    details.devices = read_device_io(directories, group.mounts->version).value_or(std::vector<DeviceIo>{});
    const Fd& pids_directory = directories.of(Controller::pids);
    details.threads = parse_limit(read_at(pids_directory, "pids.current"));
    details.threads_limit = parse_limit(read_at(pids_directory, "pids.max"));

    const auto members = list_members(group);
    if (!members) return details;
    details.processes = members->size();
    if (members->empty()) return details;
    if (before_rest != nullptr) {
        details.tasks = before_rest->tasks;
    } else {
        details.tasks =
            read_task_states(details.threads == details.processes ? *members : list_threads(group), proc_root);
    }
    details.first_pid = members->front();
    const auto process = fmt::format("{}/{}", proc_root, members->front());
    details.network = network_of(process);
    details.interfaces = read_interfaces(process);
    return details;
}

std::vector<Interface> read_interfaces(const std::string& process_directory) {
    auto interfaces = parse_net_dev(read_path(process_directory + "/net/dev"));
    // As in cAdvisor: these would count the same packets twice.
    std::erase_if(interfaces, [](const Interface& one) {
        return one.name == "lo" || one.name.starts_with("veth") || one.name.starts_with("docker");
    });
    return interfaces;
}

ino_t network_of(const std::string& process_directory) {
    // Each namespace has its own inode for this file, and unlike ns/net it needs no right to trace the process.
    struct stat status {};
    return ::stat((process_directory + "/net/dev").c_str(), &status) == 0 ? status.st_ino : 0;
}

std::string device_path(const std::string& numbers) {
    std::error_code error;
    const auto target = std::filesystem::read_symlink("/sys/dev/block/" + numbers, error);
    return error ? numbers : "/dev/" + target.filename().string();
}

}  // namespace cgwarden::cgroup
