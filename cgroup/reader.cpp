#include "cgroup/reader.hpp"

#include "cgroup/leaves.hpp"
#include "cgroup/members.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <limits>

namespace cgwarden::cgroup {
namespace {

Count tighter(Count one, Count other) { return one && other ? std::min(one, other) : std::max(one, other); }

Count to_ns(Count us) { return us && *us < std::numeric_limits<std::int64_t>::max() / 1000 ? *us * 1000 : Count{}; }

Count read_size(const Fd& directory, const char* name) {
    const auto bytes = parse_limit(read_at(directory, name));
    return bytes > 0 ? bytes : Count{};
}

const char* limit_file(const Mounts& mounts) { return mounts.is_v2() ? "memory.max" : "memory.limit_in_bytes"; }

std::string parent_of(const std::string& path) { return path.substr(0, path.rfind('/')); }

Fd open_child(const Fd& directory) {
    return Fd(::openat(directory.get(), "container", O_PATH | O_DIRECTORY | O_CLOEXEC));
}

}  // namespace

Ceiling read_ceiling(const Mounts& mounts, const std::string& path) {
    if (mounts.of(Controller::memory).empty()) return {};
    const Fd directory = open_directory(mounts.of(Controller::memory) + path);
    const auto limit_bytes = read_size(directory, limit_file(mounts));
    return {limit_bytes, mounts.is_v2() ? tighter(limit_bytes, read_size(directory, "memory.high")) : limit_bytes};
}

Reader::Reader(Address address, const Match& match, Host& host, DescriptorBudget& budget)
    : address_(std::move(address)), runtime_(match.runtime), host_(host), budget_(budget) {
    if (match.has_own_parent) own_parent_inode_ = address_at(*address_.mounts, parent_of(address_.path)).inode;
    const auto good = address_.path.rfind("/good/");
    if (runtime_ == Runtime::garden && good != std::string::npos)
        twin_path_ = std::string(address_.path).replace(good, 6, "/bad/");
}

std::string Reader::twin_directory(Controller controller) const { return address_.mounts->of(controller) + twin_path_; }

std::vector<Address> Reader::groups() const {
    std::vector<Address> groups{address_};
    if (twin_path_.empty()) return groups;
    if (Address twin = address_at(*address_.mounts, twin_path_); twin.inode != 0 && address_.open_in_tree())
        groups.push_back(std::move(twin));
    return groups;
}

std::optional<Address> Reader::own_parent() const {
    if (own_parent_inode_ == 0) return {};
    return Address{address_.mounts, parent_of(address_.path), own_parent_inode_};
}

std::shared_ptr<Directories> Reader::directories() const {
    auto shared = directories_.lock();
    if (!shared) directories_ = shared = std::make_shared<Directories>(address_);
    return shared;
}

Text Reader::read_held(Fd& file, Controller controller, const char* name) {
    if (file) {
        if (const auto text = reread(file)) return text;
        // Switching a controller off and on again makes new files in the same cgroup.
        file = Fd{};
        ++budget_.left;
    }
    const auto group = directories();
    const Fd& directory = group->of(controller);
    Fd opened(directory ? ::openat(directory.get(), name, O_RDONLY | O_CLOEXEC) : -1);
    if (!opened) return {};
    const auto text = reread(opened);
    // An ordinary file can be replaced under a held descriptor.
    if (text && address_.mounts->real) {
        if (budget_.left > 0) {
            --budget_.left;
            file = std::move(opened);
        } else {
            budget_.ran_out = true;
        }
    }
    return text;
}

void Reader::close_files() {
    for (Fd* file : {&cpu_time_file_, &memory_usage_file_, &memory_stat_file_, &v1_throttling_file_}) {
        if (*file) ++budget_.left;
        *file = Fd{};
    }
}

Count Reader::read_cpu_time_ns() {
    Count time_ns;
    if (is_v2()) {
        v2_cpu_stat_ = parse_cpu_stat(read_held(cpu_time_file_, Controller::cpuacct, "cpu.stat"));
        time_ns = to_ns(v2_cpu_stat_.usage_us);
    } else {
        time_ns = parse_number(read_held(cpu_time_file_, Controller::cpuacct, "cpuacct.usage"));
    }
    if (!twin_path_.empty()) {
        const Fd twin = open_directory(twin_directory(Controller::cpuacct));
        add_to(time_ns, is_v2() ? to_ns(parse_cpu_stat(read_at(twin, "cpu.stat")).usage_us)
                                : parse_number(read_at(twin, "cpuacct.usage")));
    }
    return time_ns;
}

Count Reader::read_memory_usage_bytes() {
    const char* name = is_v2() ? "memory.current" : "memory.usage_in_bytes";
    Count bytes = parse_limit(read_held(memory_usage_file_, Controller::memory, name));
    if (!twin_path_.empty())
        add_to(bytes, parse_limit(read_at(open_directory(twin_directory(Controller::memory)), name)));
    return bytes;
}

MemoryStat Reader::read_memory_stat(Count usage_bytes, const Limits& limits) {
    const Version version = address_.mounts->version;
    MemoryStat stat = parse_memory_stat(read_held(memory_stat_file_, Controller::memory, "memory.stat"), version);
    if (!twin_path_.empty()) {
        stat.add_sizes(parse_memory_stat(read_path(twin_directory(Controller::memory) + "/memory.stat"), version));
    } else if (limits.has_children && usage_bytes && !explains_usage(stat, *usage_bytes)) {
        stat = corrected_by_leaves(stat, *usage_bytes, directories()->of(Controller::memory), version);
    }
    if (!is_v2() && usage_bytes && stat.explained_bytes)
        add_to(stat.unreclaimable_bytes, read_v1_kernel_bytes(*usage_bytes - *stat.explained_bytes));
    return stat;
}

Count Reader::read_parent_unreclaimable_bytes(Count usage_bytes) {
    const MemoryStat stat = read_memory_stat(usage_bytes, {});
    if (!usage_bytes || !stat.unreclaimable_bytes) return {};
    return std::clamp<std::int64_t>(*usage_bytes - stat.cache_bytes().value_or(0), 0, *stat.unreclaimable_bytes);
}

std::int64_t Reader::read_v1_kernel_bytes(std::int64_t unexplained_bytes) {
    // v1 has one figure for page tables, pipes, sockets and the dentry cache. Whatever exceeds the whole host's
    // droppable slab is certainly not droppable.
    const auto slab_before_bytes = host_.memory().droppable_slab_bytes;
    if (unexplained_bytes <= slab_before_bytes) return 0;
    const auto kernel_bytes =
        parse_limit(read_at(directories()->of(Controller::memory), "memory.kmem.usage_in_bytes")).value_or(0);
    if (kernel_bytes <= slab_before_bytes) return 0;
    return std::max<std::int64_t>(0,
                                  kernel_bytes - std::max(slab_before_bytes, host_.read_memory().droppable_slab_bytes));
}

void Reader::update_throttling(const Limits& limits, CpuStat& throttling) {
    if (!limits.kernel_weight) return;
    if (limits.quota_is_on_child) {
        throttling = parse_cpu_stat(read_at(directories()->of(Controller::cpu), "container/cpu.stat"));
    } else if (is_v2()) {
        throttling = v2_cpu_stat_;
    } else if (limits.quota.quota_us) {
        throttling = parse_cpu_stat(read_held(v1_throttling_file_, Controller::cpu, "cpu.stat"));
    } else if (!throttling.throttled_us) {
        // With no quota the counters stand still, so one reading does.
        throttling = parse_cpu_stat(read_at(directories()->of(Controller::cpu), "cpu.stat"));
    }
}

Limits Reader::read_limits_in(const Fd& memory_directory, const Fd& cpu_directory,
                              const std::function<bool(Count)>& low_is_ours) const {
    const auto size_in = [&](const char* name) { return read_size(memory_directory, name); };
    Limits limits;
    limits.memory_limit_bytes = size_in(limit_file(*address_.mounts));
    if (is_v2()) limits.memory_low_bytes = size_in("memory.low");
    if (limits.memory_low_bytes && low_is_ours(limits.memory_low_bytes)) limits.memory_low_bytes.reset();
    if (!is_v2()) {
        limits.memory_reservation_bytes = size_in("memory.soft_limit_in_bytes");
    } else if (runtime_ == Runtime::slurm) {
        limits.memory_reservation_bytes = size_in("memory.high");
    } else {
        limits.memory_reservation_bytes = std::max(limits.memory_low_bytes, size_in("memory.min"));
    }
    limits.quota = read_quota(cpu_directory, address_.mounts->version);
    return limits;
}

Limits Reader::read_limits(bool is_alone, const ValueBefore& value_before) {
    const auto is_ours_in = [&](const Address& place) {
        return [&](Count low_bytes) { return value_before(place, Knob::memory_low, low_bytes).has_value(); };
    };
    const auto group = directories();
    const Fd& memory_directory = group->of(Controller::memory);
    const Fd& cpu_directory = group->of(Controller::cpu);
    Limits limits = read_limits_in(memory_directory, cpu_directory, is_ours_in(address_));
    limits.kernel_weight = read_kernel_weight(cpu_directory, address_.mounts->version);
    limits.has_children = memory_directory && !is_leaf(memory_directory);
    if (may_have_child(runtime_)) {
        const Limits child =
            read_limits_in(open_child(memory_directory), open_child(cpu_directory), [](Count) { return false; });
        limits.memory_limit_bytes = tighter(limits.memory_limit_bytes, child.memory_limit_bytes);
        limits.memory_reservation_bytes = std::max(limits.memory_reservation_bytes, child.memory_reservation_bytes);
        limits.quota_is_on_child =
            child.quota.cores() && (!limits.quota.cores() || child.quota.cores() <= limits.quota.cores());
        if (limits.quota_is_on_child) limits.quota = child.quota;
    }
    if (const auto parent = is_alone ? own_parent() : std::nullopt) {
        const Fd parent_cpu_directory = parent->open(Controller::cpu);
        const Limits outer =
            read_limits_in(parent->open(Controller::memory), parent_cpu_directory, is_ours_in(*parent));
        limits.memory_reservation_bytes = std::max(limits.memory_reservation_bytes, outer.memory_reservation_bytes);
        limits.kernel_weight = read_kernel_weight(parent_cpu_directory, address_.mounts->version);
        limits.weight_is_on_parent = true;
    }
    return limits;
}

Count Reader::read_swap_bytes() const {
    return is_v2() ? parse_limit(read_at(directories()->of(Controller::memory), "memory.swap.current")) : Count{};
}

Count Reader::read_oom_kills() const {
    const auto group = directories();
    const Fd& directory = group->of(Controller::memory);
    Count kills = parse_keyed(read_at(directory, is_v2() ? "memory.events" : "memory.oom_control"), "oom_kill");
    // Only v2 counts the children's kills too.
    if (!is_v2() && may_have_child(runtime_))
        add_to(kills, parse_keyed(read_at(directory, "container/memory.oom_control"), "oom_kill"));
    return kills;
}

Count Reader::read_low_breaches() const {
    return is_v2() ? parse_keyed(read_at(directories()->of(Controller::memory), "memory.events"), "low") : Count{};
}

std::optional<bool> Reader::read_populated() const {
    std::optional<bool> populated = false;
    for (const Address& group : groups()) {
        if (populated == false) populated = is_populated(group.open_in_tree(), address_.mounts->version);
    }
    return populated;
}

}  // namespace cgwarden::cgroup
