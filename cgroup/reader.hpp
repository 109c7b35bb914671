// Reads one container's cgroup. The three files of every sample stay open.
#pragma once

#include "cgroup/host.hpp"
#include "cgroup/knobs.hpp"
#include "cgroup/patterns.hpp"

#include <memory>

namespace cgwarden::cgroup {

/// How many more descriptors the readers may keep open between samples.
struct DescriptorBudget {
    std::int64_t left = 0;
    bool ran_out = false;
};

/// Given a knob's present value: the value from before, if the present one is the agent's own.
using ValueBefore = std::function<Count(const Address&, Knob, Count)>;

/// What the runtime, or somebody, has set. The agent's own `memory.low` is left out.
struct Limits {
    Count memory_limit_bytes;
    Count memory_reservation_bytes;
    Count kernel_weight;
    Quota quota;
    bool quota_is_on_child = false;
    bool weight_is_on_parent = false;
    bool has_children = false;
    Count memory_low_bytes = {};
    bool operator==(const Limits&) const = default;
};

/// What bounds a cgroup above containers.
struct Ceiling {
    Count limit_bytes;
    Count capacity_bytes;  ///< The limit or, if it is lower, the use at which the kernel stalls everybody inside.

    bool operator==(const Ceiling&) const = default;
};

[[nodiscard]] Ceiling read_ceiling(const Mounts& mounts, const std::string& path);

class Reader {
public:
    Reader(Address address, const Match& match, Host& host, DescriptorBudget& budget);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader() { close_files(); }

    [[nodiscard]] const Address& address() const { return address_; }
    [[nodiscard]] Runtime runtime() const { return runtime_; }
    /// The group itself and, for a Garden container, the "bad" group that its processes are moved to.
    [[nodiscard]] std::vector<Address> groups() const;

    /// Its parent, if that was made for it.
    [[nodiscard]] std::optional<Address> own_parent() const;

    /// For as long as the caller keeps the result, all reads share it.
    [[nodiscard]] std::shared_ptr<Directories> directories() const;

    [[nodiscard]] Count read_cpu_time_ns();
    [[nodiscard]] Count read_memory_usage_bytes();
    [[nodiscard]] MemoryStat read_memory_stat(Count usage_bytes, const Limits& limits);
    /// For a cgroup with too many below it to sum. Its memory.stat can lag, so this may be too low, but hardly too
    /// high.
    [[nodiscard]] Count read_parent_unreclaimable_bytes(Count usage_bytes);
    /// Leaves `throttling` as it is where it cannot have moved. Comes after `read_cpu_time_ns`.
    void update_throttling(const Limits& limits, CpuStat& throttling);
    /// While it is alone in a parent that was made for it, the weight is the parent's, and so may the reservation be.
    [[nodiscard]] Limits read_limits(bool is_alone, const ValueBefore& value_before);
    [[nodiscard]] Count read_swap_bytes() const;
    [[nodiscard]] Count read_oom_kills() const;
    [[nodiscard]] Count read_low_breaches() const;
    [[nodiscard]] std::optional<bool> read_populated() const;

    /// They are opened again when next needed.
    void close_files();

private:
    [[nodiscard]] bool is_v2() const { return address_.mounts->is_v2(); }
    Text read_held(Fd& file, Controller controller, const char* name);
    [[nodiscard]] Limits read_limits_in(const Fd& memory_directory, const Fd& cpu_directory,
                                        const std::function<bool(Count)>& low_is_ours) const;
    [[nodiscard]] std::int64_t read_v1_kernel_bytes(std::int64_t unexplained_bytes);
    [[nodiscard]] std::string twin_directory(Controller controller) const;

    Address address_;
    Runtime runtime_;
    Host& host_;
    DescriptorBudget& budget_;
    std::string twin_path_;
    ino_t own_parent_inode_ = 0;
    mutable std::weak_ptr<Directories> directories_;
    Fd cpu_time_file_;
    Fd memory_usage_file_;
    Fd memory_stat_file_;
    Fd v1_throttling_file_;
    CpuStat v2_cpu_stat_;
};

}  // namespace cgwarden::cgroup
