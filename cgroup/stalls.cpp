#include "cgroup/stalls.hpp"

#include "cgroup/host.hpp"
#include "cgroup/lines.hpp"
#include "cgroup/members.hpp"

#include <fmt/format.h>
#include <sched.h>

namespace cgwarden::cgroup {
namespace {

Fd open_pressure_directory(const Address& group) {
    const Mounts& mounts = *group.mounts;
    if (mounts.is_v2()) return group.open_in_tree();
    return mounts.unified.empty() ? Fd{} : open_directory(mounts.unified + group.path);
}

}  // namespace

Stalls read_stalls(const Address& group) {
    const Fd directory = open_pressure_directory(group);
    const Pressure cpu = parse_pressure(read_at(directory, "cpu.pressure"));
    if (!cpu.some_us) return {};
    return {cpu.full_us ? cpu.full_us : cpu.some_us, parse_pressure(read_at(directory, "memory.pressure")).some_us,
            parse_pressure(read_at(directory, "io.pressure")).some_us};
}

std::optional<std::vector<DeviceIo>> read_device_io(Directories& group, Version version) {
    const Fd& directory = group.of(Controller::blkio);
    const Text text =
        read_at(directory, version == Version::v2 ? "io.stat" : "blkio.throttle.io_service_bytes_recursive");
    if (!text) return {};
    std::vector<DeviceIo> devices;
    if (version == Version::v2) {
        parse_io_stat(text, devices);
        return devices;
    }
    parse_blkio(text, &DeviceIo::read_bytes, &DeviceIo::written_bytes, devices);
    if (!devices.empty())
        parse_blkio(read_at(directory, "blkio.throttle.io_serviced_recursive"), &DeviceIo::reads, &DeviceIo::writes,
                    devices);
    return devices;
}

Threads probe_threads(const Address& group, std::size_t most_probes) {
    const std::vector<pid_t> all = list_threads(group);
    const auto stride = std::max<std::size_t>(1, (all.size() + most_probes - 1) / most_probes);
    Threads threads{{}, static_cast<std::int64_t>(stride)};
    for (std::size_t index = 0; index < all.size(); index += stride) threads.probes.push_back(all[index]);
    return threads;
}

std::map<pid_t, std::int64_t> read_core_waits_ns(const Threads& threads, const std::string& proc_root) {
    std::map<pid_t, std::int64_t> waits_ns;
    for (const pid_t thread : threads.probes) {
        auto line = read_path(fmt::format("{}/{}/schedstat", proc_root, thread)).value_or("");
        take_word(line);
        if (const auto wait_ns = to_count(take_word(line))) waits_ns[thread] = *wait_ns;
    }
    return waits_ns;
}

std::string read_cpus(const Threads& threads) {
    cpu_set_t all{};
    for (const pid_t thread : threads.probes) {
        if (cpu_set_t own{}; ::sched_getaffinity(thread, sizeof own, &own) == 0) CPU_OR(&all, &all, &own);
        if (CPU_COUNT(&all) >= Host::online_cores()) return {};
    }
    std::string text;
    for (std::size_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
        if (!CPU_ISSET(cpu, &all)) continue;
        const auto first = cpu;
        while (CPU_ISSET(cpu + 1, &all)) ++cpu;
        text += fmt::format("{}{}", text.empty() ? "" : ",", first);
        if (cpu > first) text += fmt::format("-{}", cpu);
    }
    return text;
}

Fd open_io_stall_trigger(const Address& group) {
    const Fd directory = open_pressure_directory(group);
    // Nothing is ever written to an ordinary file.
    Fd file(directory && group.mounts->real ? ::openat(directory.get(), "io.pressure", O_RDWR | O_CLOEXEC) : -1);
    constexpr std::string_view trigger = "some 25000 500000\n";
    return file && ::write(file.get(), trigger.data(), trigger.size()) > 0 ? std::move(file) : Fd{};
}

}  // namespace cgwarden::cgroup
