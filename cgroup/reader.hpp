// Reads one container's cgroup. The three files of every sample stay open.
#pragma once

#include "cgroup/host.hpp"
#include "cgroup/mounts.hpp"
#include "cgroup/patterns.hpp"

#include <memory>

namespace cgwarden::cgroup {

/// How many more descriptors the readers may keep open between samples.
struct DescriptorBudget {
    std::int64_t left = 0;
    bool ran_out = false;
};

/// What the runtime, or somebody, has set.
struct Limits {
    Count memory_limit_bytes;
    Count memory_reservation_bytes;
    Count kernel_weight;
    Quota quota;
    bool quota_is_on_child = false;
    bool has_children = false;
    bool operator==(const Limits&) const = default;
};

/// crun puts the processes, and some of the limits, in a child named "container".
[[nodiscard]] inline bool may_have_child(Runtime runtime) {
    return runtime == Runtime::podman || runtime == Runtime::crio;
}

class Reader {
public:
    Reader(Address address, Runtime runtime, Host& host, DescriptorBudget& budget);
    Reader(const Reader&) = delete;
    Reader& operator=(const Reader&) = delete;
    ~Reader() { close_files(); }

    [[nodiscard]] const Address& address() const { return address_; }
    [[nodiscard]] Runtime runtime() const { return runtime_; }
    /// The group itself and, for a Garden container, the "bad" group that its processes are moved to.
    [[nodiscard]] std::vector<Address> homes() const;

    /// For as long as the caller keeps the result, all reads share it.
    [[nodiscard]] std::shared_ptr<Directories> directories() const;

    [[nodiscard]] Count read_cpu_time_ns();
    [[nodiscard]] Count read_memory_usage_bytes();
    [[nodiscard]] MemoryStat read_memory_stat(Count usage_bytes, const Limits& limits);
    [[nodiscard]] CpuStat read_throttling(const Limits& limits);
    [[nodiscard]] Limits read_limits();
    [[nodiscard]] Count read_swap_bytes() const;
    [[nodiscard]] Count read_oom_kills() const;
    [[nodiscard]] std::optional<bool> read_populated() const;

    /// They are opened again when next needed.
    void close_files();

private:
    [[nodiscard]] bool is_v2() const { return address_.mounts->is_v2(); }
    Text read_held(Fd& file, Controller controller, const char* name);
    [[nodiscard]] Limits read_limits_in(const Fd& memory_directory, const Fd& cpu_directory) const;
    [[nodiscard]] std::int64_t read_v1_kernel_bytes(std::int64_t unexplained_bytes);
    [[nodiscard]] std::string twin_directory(Controller controller) const;

    Address address_;
    Runtime runtime_;
    Host& host_;
    DescriptorBudget& budget_;
    std::string twin_path_;
    mutable std::weak_ptr<Directories> directories_;
    Fd cpu_time_file_;
    Fd memory_usage_file_;
    Fd memory_stat_file_;
    Fd v1_throttling_file_;
    CpuStat v2_cpu_stat_;
};

}  // namespace cgwarden::cgroup
