#include "cgroup/host_totals.hpp"

namespace cgwarden::cgroup {
namespace {

void read_memory(const std::string& proc_root, HostTotals& totals) {
    const Text meminfo = read_path(proc_root + "/meminfo");
    const auto bytes_of = [&](std::initializer_list<const char*> keys) {
        Count kib = 0;
        for (const char* key : keys) {
            const Count more = parse_keyed(meminfo, key);
            if (!more) return Count{};
            add_to(kib, more);
        }
        return kib ? *kib * 1024 : kib;
    };
    totals.installed_bytes = bytes_of({"MemTotal:"});
    // As runc and cAdvisor add it up for the root on cgroup v2.
    totals.usage_bytes = bytes_of({"Active(anon):", "Inactive(anon):", "Active(file):", "Inactive(file):"});
    totals.working_set_bytes = bytes_of({"Active(anon):", "Inactive(anon):", "Active(file):"});
    totals.memory.anon_bytes = bytes_of({"AnonPages:"});
    totals.memory.file_bytes = bytes_of({"Cached:", "Buffers:"});
    totals.memory.mapped_file_bytes = bytes_of({"Mapped:"});
    totals.memory.active_file_bytes = bytes_of({"Active(file):"});
    totals.memory.inactive_file_bytes = bytes_of({"Inactive(file):"});
}

void read_cpu(const std::string& proc_root, HostTotals& totals) {
    const auto ticks = parse_cpu_times(read_path(proc_root + "/stat"));
    if (!ticks) return;
    const auto tick_us = 1'000'000 / ::sysconf(_SC_CLK_TCK);
    totals.details.cpu_user_us = ticks->user * tick_us;
    totals.details.cpu_system_us = ticks->system * tick_us;
    totals.cpu_time_ns = (*totals.details.cpu_user_us + *totals.details.cpu_system_us) * 1000;
}

}  // namespace

HostTotals read_host_totals(const std::string& proc_root) {
    HostTotals totals;
    read_memory(proc_root, totals);
    read_cpu(proc_root, totals);
    totals.details.network = network_of(proc_root + "/1");
    totals.details.interfaces = read_interfaces(proc_root + "/1");
    return totals;
}

}  // namespace cgwarden::cgroup
