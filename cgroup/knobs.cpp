#include "cgroup/knobs.hpp"

#include "cgroup/lines.hpp"

#include <fmt/format.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <array>
#include <cmath>

namespace cgwarden::cgroup {
namespace {

constexpr std::int64_t v2_default = 100;
constexpr std::int64_t v1_default = 1024;
constexpr std::int64_t v1_lowest = 2;
constexpr std::int64_t least_quota_us = 1'000;

const char* weight_file(Version version) { return version == Version::v2 ? "cpu.weight" : "cpu.shares"; }
const char* quota_file(Version version) { return version == Version::v2 ? "cpu.max" : "cpu.cfs_quota_us"; }

std::error_code write_weight(const Fd& directory, Version version, std::int64_t value) {
    if (value == idle_weight) return write_at(directory, "cpu.idle", "1");
    // An idle group refuses weights.
    if (read_kernel_weight(directory, version) == idle_weight) write_at(directory, "cpu.idle", "0");
    return write_at(directory, weight_file(version), std::to_string(value));
}

std::optional<UnitProperty> weight_property(const Address& group, std::int64_t value) {
    const Version version = group.mounts->version;
    if (value == idle_weight && version == Version::v1) return {};
    return UnitProperty{
        {},
        version == Version::v2 ? "CPUWeight" : "CPUShares",
        value == default_kernel_weight(version) ? UnitProperty::unset : static_cast<std::uint64_t>(value)};
}

Count read_quota_us(const Fd& directory, Version version) {
    const auto text = read_at(directory, quota_file(version));
    return text ? parse_cpu_max(text).quota_us.value_or(no_quota) : Count{};
}

std::error_code write_quota_us(const Fd& directory, Version version, std::int64_t value) {
    return write_at(directory, quota_file(version),
                    value == no_quota && version == Version::v2 ? "max" : std::to_string(value));
}

std::optional<UnitProperty> quota_property(const Address& group, std::int64_t value) {
    const auto period_us = read_quota(group.open(Controller::cpu), group.mounts->version).period_us;
    return UnitProperty{
        {},
        "CPUQuotaPerSecUSec",
        value == no_quota ? UnitProperty::unset : static_cast<std::uint64_t>(value * 1'000'000 / period_us)};
}

Count read_freeze(const Fd& directory, Version version) {
    return parse_number(read_at(directory, version == Version::v2 ? "cgroup.freeze" : "freezer.self_freezing"));
}

Count one_if_there(const Fd& directory, const char* name) {
    return directory && ::faccessat(directory.get(), name, F_OK, 0) == 0 ? Count(1) : Count{};
}

Count read_memory_accounting(const Fd& directory, Version) { return one_if_there(directory, "memory.stat"); }

Count read_cpu_accounting(const Fd& directory, Version version) {
    return one_if_there(directory, version == Version::v2 ? "cpu.stat" : "cpuacct.usage");
}

std::error_code refuse_write(const Fd&, Version, std::int64_t) {
    return std::make_error_code(std::errc::operation_not_supported);
}

std::optional<UnitProperty> memory_accounting_property(const Address&, std::int64_t value) {
    return UnitProperty{{}, "MemoryAccounting", static_cast<std::uint64_t>(value), true};
}

std::optional<UnitProperty> cpu_accounting_property(const Address&, std::int64_t value) {
    return UnitProperty{{}, "CPUAccounting", static_cast<std::uint64_t>(value), true};
}

Count read_io_accounting(const Fd& directory, Version version) {
    return one_if_there(directory, version == Version::v2 ? "io.stat" : "blkio.throttle.io_serviced_recursive");
}

std::optional<UnitProperty> io_accounting_property(const Address& group, std::int64_t value) {
    return UnitProperty{
        {}, group.mounts->is_v2() ? "IOAccounting" : "BlockIOAccounting", static_cast<std::uint64_t>(value), true};
}

Count read_memory_low(const Fd& directory, Version) {
    const Text text = read_at(directory, "memory.low");
    return text ? parse_limit(text).value_or(absurd) : Count{};
}

std::error_code write_memory_low(const Fd& directory, Version, std::int64_t value) {
    return write_at(directory, "memory.low", std::to_string(value));
}

std::optional<UnitProperty> memory_low_property(const Address&, std::int64_t value) {
    return UnitProperty{{}, "MemoryLow", static_cast<std::uint64_t>(value)};
}

constexpr std::array io_weight_files{"io.weight", "io.bfq.weight", "blkio.bfq.weight"};

Count read_io_weight(const Fd& directory, Version) {
    Count weight;
    for (const char* name : io_weight_files) {
        auto text = read_at(directory, name).value_or("");
        if (text.starts_with("default ")) text.remove_prefix(text.find(' ') + 1);
        if (const auto own = parse_number(text); own && (!weight || own != default_io_weight)) weight = own;
    }
    return weight;
}

std::error_code write_io_weight(const Fd& directory, Version, std::int64_t value) {
    for (const char* name : io_weight_files) {
        if (const auto error = write_at(directory, name, std::to_string(value)); error && !means_gone(error))
            return error;
    }
    return {};
}

std::optional<UnitProperty> io_weight_property(const Address& group, std::int64_t value) {
    if (!group.mounts->is_v2()) return {};
    return UnitProperty{
        {}, "IOWeight", value == default_io_weight ? UnitProperty::unset : static_cast<std::uint64_t>(value)};
}

/// Where one direction's limits are. systemd leaves alone the devices that its unit does not name.
struct LimitFile {
    const char* name;
    const char* key;
    const char* none;
};

LimitFile limit_file_of(Knob knob, Version version) {
    const bool reads = knob == Knob::read_limit;
    if (version == Version::v2) return {"io.max", reads ? " rbps=" : " wbps=", "max"};
    return {reads ? "blkio.throttle.read_bps_device" : "blkio.throttle.write_bps_device", " ", "0"};
}

struct KnobFile {
    Controller controller;
    /// These two are null for a knob with a `LimitFile`.
    Count (*read)(const Fd&, Version);
    std::error_code (*write)(const Fd&, Version, std::int64_t);
    /// Null where systemd leaves the file alone. The caller fills in the unit.
    std::optional<UnitProperty> (*property)(const Address&, std::int64_t);
};

const KnobFile& file_of(Knob knob) {
    // In the order of the enumerators.
    static constexpr std::array files{
        KnobFile{Controller::cpu, read_kernel_weight, write_weight, weight_property},
        KnobFile{Controller::cpu, read_quota_us, write_quota_us, quota_property},
        KnobFile{Controller::freezer, read_freeze, write_freeze, nullptr},
        KnobFile{Controller::memory, read_memory_accounting, refuse_write, memory_accounting_property},
        KnobFile{Controller::cpuacct, read_cpu_accounting, refuse_write, cpu_accounting_property},
        KnobFile{Controller::blkio, read_io_accounting, refuse_write, io_accounting_property},
        KnobFile{Controller::memory, read_memory_low, write_memory_low, memory_low_property},
        KnobFile{Controller::blkio, read_io_weight, write_io_weight, io_weight_property},
        KnobFile{Controller::blkio, nullptr, nullptr, nullptr},
        KnobFile{Controller::blkio, nullptr, nullptr, nullptr},
        KnobFile{Controller::cpu, read_kernel_weight, write_weight, weight_property},
        KnobFile{Controller::blkio, read_io_weight, write_io_weight, io_weight_property},
    };
    return files.at(static_cast<std::size_t>(knob));
}

KnobDirectory open_for(Controller controller, const Address& group) {
    if (controller == Controller::freezer) return open_freezer(group);
    return {group.open(controller), group.mounts->version};
}

}  // namespace

std::int64_t to_kernel_weight(std::int64_t weight, Version version) {
    if (version == Version::v2) return weight;
    return weight == 1 ? v1_lowest : (weight * v1_default + v2_default / 2) / v2_default;
}

std::int64_t from_kernel_weight(std::int64_t kernel_weight, Version version) {
    return std::max<std::int64_t>(
        1, version == Version::v2 ? kernel_weight : (kernel_weight * v2_default + v1_default / 2) / v1_default);
}

std::int64_t default_kernel_weight(Version version) { return to_kernel_weight(v2_default, version); }

std::int64_t to_cpu_shares(std::int64_t kernel_weight, Version version) {
    if (version == Version::v1) return kernel_weight;
    return v1_lowest + (std::max<std::int64_t>(1, kernel_weight) - 1) * 262'142 / 9'999;
}

Count read_kernel_weight(const Fd& cpu_directory, Version version) {
    const auto weight = parse_limit(read_at(cpu_directory, weight_file(version)));
    // An idle group shows as 0, 1 or 3, depending on the kernel.
    const bool idle = weight && *weight <= 3 && parse_number(read_at(cpu_directory, "cpu.idle")) == 1;
    return idle ? idle_weight : weight;
}

Quota read_quota(const Fd& cpu_directory, Version version) {
    Quota quota = parse_cpu_max(read_at(cpu_directory, quota_file(version)));
    if (version == Version::v1) {
        if (const auto period_us = parse_limit(read_at(cpu_directory, "cpu.cfs_period_us")); period_us > 0)
            quota.period_us = *period_us;
    }
    return quota;
}

std::int64_t quota_us_for(double cores, std::int64_t period_us) {
    return std::max<std::int64_t>(least_quota_us, std::llround(cores * static_cast<double>(period_us)));
}

dev_t parse_device(const std::string& numbers) {
    const auto colon = std::min(numbers.find(':'), numbers.size());
    const auto first = to_count(std::string_view(numbers).substr(0, colon));
    const auto second = to_count(std::string_view(numbers).substr(std::min(colon + 1, numbers.size())));
    return first && second ? makedev(static_cast<unsigned>(*first), static_cast<unsigned>(*second)) : 0;
}

std::string format_device(dev_t device) { return fmt::format("{}:{}", major(device), minor(device)); }

bool can_be_idle(const Address& group) { return one_if_there(group.open(Controller::cpu), "cpu.idle").has_value(); }

bool has_cpu_idle(const Mounts& mounts) {
    const Fd top = open_directory(mounts.of(Controller::cpu));
    bool found = one_if_there(top, "cpu.idle").has_value();
    for_each_subdirectory(top, [&](const char* name, ino_t) {
        found = found || one_if_there(top, (name + std::string("/cpu.idle")).c_str());
    });
    return found;
}

KnobDirectory open_freezer(const Address& group) {
    Fd directory = group.open(Controller::freezer);
    if (directory || group.mounts->unified.empty()) return {std::move(directory), group.mounts->version};
    directory = open_directory(group.mounts->unified + group.path);
    return {directory && group.open_in_tree() ? std::move(directory) : Fd{}, Version::v2};
}

const char* freeze_file(Version version) { return version == Version::v2 ? "cgroup.freeze" : "freezer.state"; }

Count read_knob(const Address& group, Setting setting) {
    const KnobFile& file = file_of(setting.knob);
    const auto [directory, version] = open_for(file.controller, group);
    if (file.read != nullptr) return file.read(directory, version);
    const LimitFile limits = limit_file_of(setting.knob, group.mounts->version);
    const Text text = read_at(directory, limits.name);
    return text ? parse_device_limit(text, format_device(setting.device), limits.key).value_or(no_quota) : Count{};
}

std::error_code write_knob(const Address& group, Setting setting, std::int64_t value) {
    const KnobFile& file = file_of(setting.knob);
    const auto [directory, version] = open_for(file.controller, group);
    if (!directory) return last_error();
    if (file.write != nullptr) return file.write(directory, version, value);
    const LimitFile limits = limit_file_of(setting.knob, group.mounts->version);
    return write_at(
        directory, limits.name,
        format_device(setting.device) + limits.key + (value == no_quota ? limits.none : std::to_string(value)));
}

std::error_code write_freeze(const Fd& freezer_directory, Version version, std::int64_t frozen) {
    const auto words = version == Version::v2 ? std::array{"0", "1"} : std::array{"THAWED", "FROZEN"};
    return write_at(freezer_directory, freeze_file(version), words[frozen != 0 ? 1 : 0]);
}

std::error_code drop_cache(const Address& group, std::int64_t bytes) {
    const Fd directory = group.open(Controller::memory);
    // Asked for more than it can drop, the kernel spends seconds of CPU in trying.
    const Text stat = read_at(directory, "memory.stat");
    auto clean_bytes = parse_keyed(stat, "file").value_or(0);
    for (const char* key : {"shmem", "file_mapped", "file_dirty", "file_writeback"})
        clean_bytes -= parse_keyed(stat, key).value_or(0);
    bytes = std::clamp<std::int64_t>(clean_bytes, 0, bytes);
    auto error = write_at(directory, "memory.reclaim", fmt::format("{} swappiness=0", bytes));
    // Before Linux 6.11 the kernel cannot be told to leave the rest of its memory alone.
    if (error == std::errc::invalid_argument) error = write_at(directory, "memory.reclaim", std::to_string(bytes));
    return error == std::errc::resource_unavailable_try_again ? std::error_code{} : error;
}

Count value_while_off(Knob knob, Version version) {
    if (knob == Knob::weight) return default_kernel_weight(version);
    if (knob == Knob::quota) return no_quota;
    if (knob == Knob::io_weight && version == Version::v2) return default_io_weight;
    const bool is_flag = knob == Knob::memory_accounting || knob == Knob::cpu_accounting || knob == Knob::io_accounting;
    return is_flag ? Count(0) : Count{};
}

std::optional<UnitProperty> as_unit_property(const Address& group, Knob knob, std::int64_t value) {
    const auto unit = system_unit_of(group.path);
    auto property = unit && file_of(knob).property != nullptr ? file_of(knob).property(group, value) : std::nullopt;
    if (property) property->unit = *unit;
    return property;
}

}  // namespace cgwarden::cgroup
