#include "cgroup/holdings.hpp"

#include "cgroup/members.hpp"
#include "cgroup/process.hpp"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <filesystem>
#include <map>
#include <set>

namespace cgwarden::cgroup {
namespace {

/// What is past these is left uncounted, which errs towards sparing the container.
constexpr std::size_t most_processes = 1'000;
constexpr std::size_t most_descriptors = 100'000;

std::vector<pid_t> some_members(const Address& group) {
    auto pids = list_members(group).value_or(std::vector<pid_t>{});
    pids.resize(std::min(pids.size(), most_processes));
    return pids;
}

std::string link_target(const std::filesystem::path& link) {
    std::error_code ignored;
    return std::filesystem::read_symlink(link, ignored);
}

class Tally {
public:
    explicit Tally(bool shares_namespaces) : shares_namespaces_(shares_namespaces) {
        // memfds and shared anonymous memory all live on one hidden tmpfs.
        struct stat status {};
        if (::fstat(Fd(::memfd_create("", MFD_CLOEXEC)).get(), &status) == 0) host_devices_.insert(status.st_dev);
        const auto mountinfo = read_path(proc_path(1, "mountinfo"));
        knows_host_mounts_ = mountinfo.has_value();
        for (const TmpfsMount& mount : parse_tmpfs_mounts(mountinfo)) host_devices_.insert(mount.device);
    }

    void add(pid_t pid) {
        if (knows_host_mounts_ && mount_namespaces_.insert(link_target(proc_path(pid, "ns/mnt"))).second)
            add_mounts(pid);
        add_open_files(pid);
        add_mappings(pid);
    }

    [[nodiscard]] std::int64_t total_bytes() const {
        std::int64_t exact_bytes = 0;
        std::int64_t mapped_bytes = 0;
        for (const auto& [key, bytes] : sizes_bytes_) exact_bytes += bytes;
        for (const auto& [key, bytes] : mapped_bytes_) {
            // A mapping may be mostly untouched.
            if (!sizes_bytes_.contains(key)) mapped_bytes = std::min(resident_bytes_, mapped_bytes + bytes);
        }
        return exact_bytes + mapped_bytes;
    }

private:
    /// Inode 0 stands for a whole filesystem.
    using Key = std::pair<dev_t, ino_t>;

    void add_mounts(pid_t pid) {
        for (const TmpfsMount& mount : parse_tmpfs_mounts(read_path(proc_path(pid, "mountinfo")))) {
            if (host_devices_.contains(mount.device)) continue;
            const Fd top = open_directory(proc_path(pid, "root") + mount.path);
            struct stat status {};
            struct statfs space {};
            if (::fstat(top.get(), &status) != 0 || status.st_dev != mount.device || ::fstatfs(top.get(), &space) != 0)
                continue;
            sizes_bytes_[{mount.device, 0}] = static_cast<std::int64_t>(space.f_blocks - space.f_bfree) * space.f_bsize;
        }
    }

    void add_open_files(pid_t pid) {
        std::error_code error;
        for (std::filesystem::directory_iterator entry(proc_path(pid, "fd"), error), end;
             entry != end && ++descriptors_ <= most_descriptors; entry.increment(error)) {
            struct stat status {};
            if (link_target(entry->path()).ends_with(" (deleted)") && ::stat(entry->path().c_str(), &status) == 0 &&
                status.st_nlink == 0 && host_devices_.contains(status.st_dev))
                sizes_bytes_[{status.st_dev, status.st_ino}] = status.st_blocks * 512;
        }
    }

    void add_mappings(pid_t pid) {
        const auto resident_bytes = read_process_status(pid).mapped_shared_bytes;
        if (resident_bytes == 0) return;
        resident_bytes_ += resident_bytes;
        const bool has_own_segments =
            !shares_namespaces_ && !host_ipc_.empty() && link_target(proc_path(pid, "ns/ipc")) != host_ipc_;
        std::map<Key, std::int64_t> own_bytes;
        for (const NamelessMapping& mapping : parse_nameless_mappings(read_path(proc_path(pid, "maps")))) {
            if (host_devices_.contains(mapping.device) && (!mapping.is_system_v || has_own_segments))
                own_bytes[{mapping.device, mapping.inode}] += mapping.bytes;
        }
        for (const auto& [key, bytes] : own_bytes) mapped_bytes_[key] = std::max(mapped_bytes_[key], bytes);
    }

    bool shares_namespaces_;
    bool knows_host_mounts_ = false;
    std::string host_ipc_ = link_target(proc_path(1, "ns/ipc"));
    std::set<dev_t> host_devices_;
    std::set<std::string> mount_namespaces_;
    std::map<Key, std::int64_t> sizes_bytes_;
    std::map<Key, std::int64_t> mapped_bytes_;
    std::int64_t resident_bytes_ = 0;
    std::size_t descriptors_ = 0;
};

}  // namespace

std::int64_t read_own_shared_bytes(const Address& group, bool shares_namespaces) {
    Tally tally(shares_namespaces);
    for (const pid_t pid : some_members(group)) tally.add(pid);
    return tally.total_bytes();
}

std::int64_t read_huge_bytes(const Address& group) {
    std::int64_t bytes = 0;
    for (const pid_t pid : some_members(group)) bytes += read_process_status(pid).huge_bytes;
    return bytes;
}

}  // namespace cgwarden::cgroup
