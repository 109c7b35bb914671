#include "cgroup/parse.hpp"

#include "cgroup/lines.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <span>

namespace cgwarden::cgroup {
namespace {

struct Wanted {
    std::string_view key;
    Count* value;
};

void pick(Text text, std::initializer_list<Wanted> wanted, Count (*convert)(std::string_view) = to_size) {
    for_each_line(text, [&](std::string_view line) {
        const auto key = take_word(line);
        for (const Wanted& one : wanted) {
            if (one.key == key) *one.value = convert(take_word(line));
        }
    });
}

Count assigned(std::string_view line, std::string_view name) {
    const auto start = line.find(name);
    if (start == std::string_view::npos) return {};
    line.remove_prefix(start + name.size());
    return to_count(take_word(line));
}

void add_up(std::int64_t& total, Count more) {
    total += std::min(more.value_or(0), std::numeric_limits<std::int64_t>::max() - total);
}

DeviceIo& device_named(std::string_view name, std::vector<DeviceIo>& devices) {
    const auto found = std::ranges::find(devices, name, &DeviceIo::device);
    return found != devices.end() ? *found : devices.emplace_back(DeviceIo{std::string(name)});
}

}  // namespace

Count parse_number(Text text) { return text ? to_count(text->substr(0, text->find('\n'))) : Count{}; }

Count parse_limit(Text text) {
    const auto value = parse_number(text);
    return value < absurd ? value : Count{};
}

Count parse_keyed(Text text, std::string_view key) {
    Count value;
    pick(text, {{key, &value}});
    return value;
}

MemoryStat parse_memory_stat(Text text, Version version) {
    MemoryStat stat;
    Count active_anon;
    Count inactive_anon;
    Count unevictable;
    Count droppable_slab;
    Count refaulted_anon;
    std::int64_t kernel_bytes = 0;
    if (version == Version::v1) {
        // The totals come last and include the children. v1 cannot tell its kernel memory from dentry cache.
        if (text) text->remove_prefix(std::min(text->find("total_"), text->size()));
        pick(text, {{"total_rss", &stat.anon_bytes},
                    {"total_cache", &stat.file_bytes},
                    {"total_shmem", &stat.shared_bytes},
                    {"total_mapped_file", &stat.mapped_file_bytes},
                    {"total_swap", &stat.swap_bytes},
                    {"total_pgfault", &stat.page_faults},
                    {"total_pgmajfault", &stat.major_page_faults},
                    {"total_workingset_refault_file", &stat.refaulted_pages},
                    {"total_workingset_refault_anon", &refaulted_anon},
                    {"total_active_anon", &active_anon},
                    {"total_inactive_anon", &inactive_anon},
                    {"total_active_file", &stat.active_file_bytes},
                    {"total_inactive_file", &stat.inactive_file_bytes},
                    {"total_unevictable", &unevictable}});
    } else {
        Count kernel;
        std::array<Count, 4> kernel_parts;
        Count sockets;
        pick(text, {{"anon", &stat.anon_bytes},
                    {"file", &stat.file_bytes},
                    {"shmem", &stat.shared_bytes},
                    {"file_mapped", &stat.mapped_file_bytes},
                    {"pgfault", &stat.page_faults},
                    {"pgmajfault", &stat.major_page_faults},
                    {"workingset_refault", &stat.refaulted_pages},
                    {"workingset_refault_file", &stat.refaulted_pages},
                    {"workingset_refault_anon", &refaulted_anon},
                    {"active_anon", &active_anon},
                    {"inactive_anon", &inactive_anon},
                    {"active_file", &stat.active_file_bytes},
                    {"inactive_file", &stat.inactive_file_bytes},
                    {"unevictable", &unevictable},
                    {"kernel", &kernel},
                    {"slab_reclaimable", &droppable_slab},
                    {"slab_unreclaimable", kernel_parts.data()},
                    {"kernel_stack", &kernel_parts[1]},
                    {"pagetables", &kernel_parts[2]},
                    {"percpu", &kernel_parts[3]},
                    {"sock", &sockets}});
        for (const Count& part : kernel_parts) kernel_bytes += part.value_or(0);
        kernel_bytes = std::max(kernel_bytes, kernel.value_or(0) - droppable_slab.value_or(0)) + sockets.value_or(0);
    }
    add_to(stat.refaulted_pages, refaulted_anon);
    if (!stat.anon_bytes) return stat;
    const auto shared_bytes = stat.shared_bytes.value_or(0);
    auto held_bytes = *stat.anon_bytes + shared_bytes + unevictable.value_or(0);
    if (active_anon && inactive_anon && stat.file_bytes) {
        // Lazily freed pages count as anonymous but sit on the file lists. Locked ones are both anonymous and
        // unevictable, so the lists count them once; but the lists miss the last few pages of each CPU.
        const auto listed_as_file_bytes = stat.cache_bytes().value_or(0);
        const auto lazily_freed_bytes =
            std::max<std::int64_t>(0, listed_as_file_bytes - (*stat.file_bytes - shared_bytes));
        // The lists also hold the unmapped parts of huge pages, which the kernel splits off when it needs them.
        const auto mapped_bytes = *stat.anon_bytes + shared_bytes - lazily_freed_bytes;
        held_bytes =
            std::max(mapped_bytes, std::min(mapped_bytes, *active_anon + *inactive_anon) + unevictable.value_or(0));
    }
    stat.unreclaimable_bytes = held_bytes + kernel_bytes;
    stat.explained_bytes = *stat.anon_bytes + stat.file_bytes.value_or(0) + kernel_bytes + droppable_slab.value_or(0);
    return stat;
}

CpuStat parse_cpu_stat(Text text) {
    CpuStat stat;
    Count throttled_ns;
    pick(text,
         {{"usage_usec", &stat.usage_us},
          {"user_usec", &stat.user_us},
          {"system_usec", &stat.system_us},
          {"nr_periods", &stat.periods},
          {"nr_throttled", &stat.throttled_periods},
          {"throttled_usec", &stat.throttled_us},
          {"throttled_time", &throttled_ns}},
         to_count);
    if (throttled_ns) stat.throttled_us = *throttled_ns / 1000;
    return stat;
}

Quota parse_cpu_max(Text text) {
    Quota quota;
    if (!text) return quota;
    auto line = text->substr(0, text->find('\n'));
    quota.quota_us = to_size(take_word(line));
    if (const auto period_us = to_size(take_word(line)); period_us > 0) quota.period_us = *period_us;
    return quota;
}

std::vector<pid_t> parse_pids(Text text) {
    std::vector<pid_t> pids;
    for_each_line(text, [&](std::string_view line) {
        const auto pid = to_count(line);
        // A process outside this PID namespace shows as 0, which to kill() would mean our own group.
        if (pid > 0 && pid <= std::numeric_limits<pid_t>::max()) pids.push_back(static_cast<pid_t>(*pid));
    });
    return pids;
}

HostMemory parse_meminfo(Text text) {
    Count total_kib;
    Count available_kib;
    Count huge_kib;
    Count huge_pages;
    Count surplus_pages;
    Count huge_page_kib;
    Count swap_kib;
    Count swap_free_kib;
    Count slab_kib;
    std::array<Count, 2> cache_kib;
    std::array<Count, 3> anon_in_use_kib;
    std::array<Count, 6> committed_kib;
    pick(text, {{"MemTotal:", &total_kib},
                {"MemAvailable:", &available_kib},
                {"Hugetlb:", &huge_kib},
                {"HugePages_Total:", &huge_pages},
                {"HugePages_Surp:", &surplus_pages},
                {"Hugepagesize:", &huge_page_kib},
                {"SwapTotal:", &swap_kib},
                {"SwapFree:", &swap_free_kib},
                {"SReclaimable:", &slab_kib},
                {"Active(file):", cache_kib.data()},
                {"Inactive(file):", &cache_kib[1]},
                {"AnonPages:", anon_in_use_kib.data()},
                {"Shmem:", &anon_in_use_kib[1]},
                {"SwapCached:", &anon_in_use_kib[2]},
                {"Active(anon):", committed_kib.data()},
                {"Inactive(anon):", &committed_kib[1]},
                {"Unevictable:", &committed_kib[2]},
                {"SUnreclaim:", &committed_kib[3]},
                {"PageTables:", &committed_kib[4]},
                {"KernelStack:", &committed_kib[5]}});
    const auto sum_bytes = [](std::span<const Count> figures_kib) {
        std::int64_t bytes = 0;
        for (const Count& kib : figures_kib) bytes += kib.value_or(0) * 1024;
        return bytes;
    };
    // Before Linux 4.16 there is only the count of pages of the default size.
    if (!huge_kib && huge_page_kib > 0 && total_kib && huge_pages <= *total_kib / *huge_page_kib)
        huge_kib = huge_pages.value_or(0) * *huge_page_kib;
    HostMemory memory;
    if (total_kib > huge_kib.value_or(0)) memory.total_bytes = (*total_kib - huge_kib.value_or(0)) * 1024;
    if (available_kib) memory.available_bytes = *available_kib * 1024;
    // What is on the anonymous lists and belongs to nobody is the freed part of transparent huge pages.
    if (available_kib && anon_in_use_kib[0])
        *memory.available_bytes +=
            std::max<std::int64_t>(0, sum_bytes(std::span(committed_kib).first(2)) - sum_bytes(anon_in_use_kib));
    memory.committed_bytes = sum_bytes(committed_kib);
    memory.cache_bytes = sum_bytes(cache_kib);
    memory.droppable_slab_bytes = slab_kib.value_or(0) * 1024;
    if (huge_page_kib > 0)
        memory.surplus_huge_bytes =
            std::min(surplus_pages.value_or(0), huge_kib.value_or(0) / *huge_page_kib) * *huge_page_kib * 1024;
    memory.has_swap = swap_kib > 0;
    if (memory.has_swap && swap_free_kib) memory.swap_free_bytes = *swap_free_kib * 1024;
    return memory;
}

Zones parse_zoneinfo(Text text) {
    Zones zones;
    for_each_line(text, [&](std::string_view line) {
        const auto key = take_word(line);
        if (key != "low" && key != "count:") return;
        auto& pages = key == "low" ? zones.low_watermark_pages : zones.per_cpu_pages;
        pages = std::min(absurd >> 8, pages + to_size(take_word(line)).value_or(0));
    });
    return zones;
}

std::int64_t parse_shrinkable_arc_bytes(Text text) {
    Count size;
    Count floor;
    for_each_line(text, [&](std::string_view line) {
        const auto name = take_word(line);
        take_word(line);
        if (name == "size") size = to_size(take_word(line));
        if (name == "c_min") floor = to_size(take_word(line));
    });
    return size && floor ? std::max<std::int64_t>(0, *size - *floor) : 0;
}

Count parse_start_ticks(Text process_stat) {
    // The command name may hold spaces and brackets; the start time is the 20th field after it.
    const auto name_end = process_stat ? process_stat->rfind(')') : std::string_view::npos;
    if (name_end == std::string_view::npos) return {};
    auto rest = process_stat->substr(name_end + 1);
    for (int field = 1; field < 20; ++field) take_word(rest);
    const auto ticks = to_size(take_word(rest));
    return rest.empty() ? Count{} : ticks;
}

std::optional<CpuTimes> parse_cpu_times(Text proc_stat) {
    auto line = proc_stat.value_or("");
    line = line.substr(0, line.find('\n'));
    if (take_word(line) != "cpu") return {};
    std::array<std::int64_t, 8> ticks{};
    for (auto& figure : ticks) figure = to_size(take_word(line)).value_or(0);
    const auto [user, nice, system, idle, waiting, interrupts, soft_interrupts, stolen] = ticks;
    return CpuTimes{user + nice, system + interrupts + soft_interrupts, idle + waiting, stolen};
}

Count parse_device_limit(Text text, std::string_view device, std::string_view key) {
    Count limit;
    for_each_line(text, [&](std::string_view line) {
        if (take_word(line) == device) limit = assigned(line, key);
    });
    return limit;
}

Pressure parse_pressure(Text text) {
    Pressure pressure;
    for_each_line(text, [&](std::string_view line) {
        if (line.starts_with("some")) pressure.some_us = assigned(line, "total=");
        if (line.starts_with("full")) pressure.full_us = assigned(line, "total=");
    });
    return pressure;
}

void parse_io_stat(Text text, std::vector<DeviceIo>& devices) {
    for_each_line(text, [&](std::string_view line) {
        const auto figures = line.find(" rbytes=");
        if (figures == std::string_view::npos) return;
        // Some kernels leave out the newline after an idle device, so the figures are those of the last one named.
        auto names = line.substr(0, figures);
        std::string_view name;
        for (auto word = take_word(names); !word.empty(); word = take_word(names)) {
            if (word.find('=') == std::string_view::npos) name = word;
        }
        // Every device that has been removed is called "(unknown)".
        DeviceIo& device = device_named(name, devices);
        for (const auto& [key, figure] : {std::pair{" rbytes=", &DeviceIo::read_bytes},
                                          {" wbytes=", &DeviceIo::written_bytes},
                                          {" rios=", &DeviceIo::reads},
                                          {" wios=", &DeviceIo::writes}})
            add_up(device.*figure, assigned(line, key));
    });
}

void parse_blkio(Text text, std::int64_t DeviceIo::*read, std::int64_t DeviceIo::*written,
                 std::vector<DeviceIo>& devices) {
    for_each_line(text, [&](std::string_view line) {
        const auto device = take_word(line);
        const auto operation = take_word(line);
        const auto value = to_count(take_word(line));
        if (value > 0 && (operation == "Read" || operation == "Write")) {
            add_up(device_named(device, devices).*(operation == "Read" ? read : written), value);
        }
    });
}

std::optional<DeviceWork> parse_block_stat(Text text) {
    std::array<Count, 10> columns;
    for_each_line(text, [&](std::string_view line) {
        for (Count& column : columns) column = to_size(take_word(line));
    });
    const Count read_sectors = columns[2];
    const Count written_sectors = columns[6];
    const Count busy_ms = columns[9];
    if (!read_sectors || !written_sectors || !busy_ms) return {};
    return DeviceWork{(*read_sectors + *written_sectors) * 512, *busy_ms};
}

std::vector<Interface> parse_net_dev(Text text) {
    std::vector<Interface> interfaces;
    for_each_line(text, [&](std::string_view line) {
        const auto colon = line.find(':');
        if (colon == std::string_view::npos) return;
        auto name = line.substr(0, colon);
        line.remove_prefix(colon + 1);
        std::array<std::int64_t, 12> columns{};
        for (auto& column : columns) {
            const auto value = to_count(take_word(line));
            if (!value) return;
            column = *value;
        }
        interfaces.push_back({std::string(take_word(name)),
                              {columns[0], columns[1], columns[2], columns[3]},
                              {columns[8], columns[9], columns[10], columns[11]}});
    });
    return interfaces;
}

}  // namespace cgwarden::cgroup
