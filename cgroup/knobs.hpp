// The settings that the agent changes, as plain numbers that can be written back.
#pragma once

#include "cgroup/mounts.hpp"
#include "cgroup/unit_paths.hpp"

namespace cgwarden::cgroup {

enum class Knob {
    weight,  ///< cpu.weight or cpu.shares; `idle_weight` for an idle group.
    quota,   ///< Microseconds per period; `no_quota` for none.
    freeze,  ///< 1 or 0: this group's own setting, whatever its parents'.
    /// These three are 1 where the group's use is counted. Only systemd can set them.
    memory_accounting,
    cpu_accounting,
    io_accounting,
    memory_low,  ///< In bytes.
    io_weight,   ///< That of the cost controller, and BFQ's.
    /// These two are bytes a second on one device; `no_quota` for no limit.
    read_limit,
    write_limit,
    /// The same files as `weight` and `io_weight`, on a cgroup above containers.
    branch_weight,
    branch_io_weight,
    oom_score,  ///< Its processes' oom_score_adj, which `cgroup/oom_scores.hpp` reads and writes.
};

/// A knob, with its device if it has a value for each.
struct Setting {
    Setting(Knob which, dev_t on_device = 0) : knob(which), device(on_device) {}

    Knob knob;
    dev_t device;

    bool operator==(const Setting&) const = default;
    bool operator<(const Setting& other) const { return std::pair(knob, device) < std::pair(other.knob, other.device); }
};

struct KnobDirectory {
    Fd directory;
    Version version;
};
/// systemd keeps its units out of the v1 freezer, but on a hybrid host they are in the v2 tree as well.
[[nodiscard]] KnobDirectory open_freezer(const Address& group);
[[nodiscard]] const char* freeze_file(Version version);

/// From "major:minor"; 0 for anything else.
[[nodiscard]] dev_t parse_device(const std::string& numbers);
[[nodiscard]] std::string format_device(dev_t device);

inline constexpr std::int64_t default_io_weight = 100;
inline constexpr std::int64_t idle_weight = 0;
inline constexpr std::int64_t no_quota = -1;

/// Between the v2 scale, which the rest of the program uses, and this kernel's.
[[nodiscard]] std::int64_t to_kernel_weight(std::int64_t weight, Version version);
[[nodiscard]] std::int64_t from_kernel_weight(std::int64_t kernel_weight, Version version);
[[nodiscard]] std::int64_t default_kernel_weight(Version version);

/// As v1's shares, on v2 by cAdvisor's formula.
[[nodiscard]] std::int64_t to_cpu_shares(std::int64_t kernel_weight, Version version);

[[nodiscard]] Count read_kernel_weight(const Fd& cpu_directory, Version version);
[[nodiscard]] Quota read_quota(const Fd& cpu_directory, Version version);

/// Whether the group has `cpu.idle`, which came with Linux 5.15.
[[nodiscard]] bool can_be_idle(const Address& group);
/// Whether the top of the tree, or any cgroup just below it, has.
[[nodiscard]] bool has_cpu_idle(const Mounts& mounts);

/// Never under the kernel's minimum.
[[nodiscard]] std::int64_t quota_us_for(double cores, std::int64_t period_us);

/// Empty if the group has gone or lacks the controller. Neither of these two is for `oom_score`.
[[nodiscard]] Count read_knob(const Address& group, Setting setting);
std::error_code write_knob(const Address& group, Setting setting, std::int64_t value);
/// Has the kernel drop that much of its page cache, as far as that is clean and unmapped. Blocks.
std::error_code drop_cache(const Address& group, std::int64_t bytes);

std::error_code write_freeze(const Fd& freezer_directory, Version version, std::int64_t frozen);

/// What the knob amounts to in a unit whose controller is off. systemd switches that on once the unit has a setting.
[[nodiscard]] Count value_while_off(Knob knob, Version version);

/// A knob as systemd spells it.
struct UnitProperty {
    std::string unit;
    const char* name;
    std::uint64_t value;
    bool is_flag = false;

    static constexpr std::uint64_t unset = UINT64_MAX;
};

/// Empty where systemd would not undo a direct write.
[[nodiscard]] std::optional<UnitProperty> as_unit_property(const Address& group, Knob knob, std::int64_t value);

}  // namespace cgwarden::cgroup
