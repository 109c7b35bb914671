#include "cgroup/mounts.hpp"

#include <fmt/format.h>
#include <libcgroup.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <stdexcept>

namespace cgwarden::cgroup {
namespace {

constexpr std::array<std::string_view, controller_count> v1_names{"memory",  "cpu",  "cpuacct",
                                                                  "freezer", "pids", "blkio"};

bool is_cgroup_filesystem(const std::string& path) {
    struct statfs filesystem {};
    return ::statfs(path.c_str(), &filesystem) == 0 &&
           (filesystem.f_type == CGROUP_SUPER_MAGIC || filesystem.f_type == CGROUP2_SUPER_MAGIC);
}

bool lists(std::string_view list, std::string_view name, char separator) {
    return fmt::format("{0}{1}{0}", separator, list).find(fmt::format("{0}{1}{0}", separator, name)) !=
           std::string::npos;
}

void place(Mounts& mounts, std::string_view controllers, const std::string& directory) {
    for (std::size_t index = 0; index < v1_names.size(); ++index) {
        if (mounts.directories[index].empty() && lists(controllers, v1_names[index], ','))
            mounts.directories[index] = directory;
    }
}

void place_mounted_under(const std::string& root, Mounts& mounts) {
    // libcgroup's own logger would write into the records on stdout.
    cgroup_set_logger([](void*, int, const char*, va_list) {}, 0, nullptr);
    if (cgroup_init() != 0) return;
    void* cursor = nullptr;
    cgroup_mount_point point{};
    for (int status = cgroup_get_controller_begin(&cursor, &point); status == 0;
         status = cgroup_get_controller_next(&cursor, &point)) {
        if (std::string_view(point.path).starts_with(root + "/")) place(mounts, point.name, point.path);
    }
    cgroup_get_controller_end(&cursor);
}

}  // namespace

bool Mounts::offers(Controller controller) const {
    if (!is_v2()) return !of(controller).empty();
    if (controller == Controller::cpuacct || controller == Controller::freezer) return true;
    const auto text = read_path(tree + "/cgroup.controllers").value_or("");
    return lists(text.substr(0, text.find('\n')),
                 controller == Controller::blkio ? "io" : v1_names[static_cast<std::size_t>(controller)], ' ');
}

Mounts find_mounts(const std::string& root) {
    const Fd directory = open_directory(root);
    if (!directory) throw std::system_error(last_error(), "cannot open cgroup_root " + root);
    Mounts mounts;
    if (read_at(directory, "cgroup.controllers")) {
        mounts.directories.fill(root);
        mounts.protects_recursively =
            read_path("/proc/self/mounts").value_or("").find("memory_recursiveprot") != std::string::npos;
    } else {
        mounts.version = Version::v1;
        if (read_at(directory, "unified/cgroup.controllers")) mounts.unified = root + "/unified";
        for_each_subdirectory(directory, [&](const char* name, ino_t) { place(mounts, name, root + "/" + name); });
        // Mounts are nearly always named after their controllers, and libcgroup's table costs 800 KiB for good.
        if (std::ranges::any_of(mounts.directories, &std::string::empty)) place_mounted_under(root, mounts);
    }
    for (const auto controller : {Controller::memory, Controller::cpuacct}) {
        if (mounts.tree.empty()) mounts.tree = mounts.of(controller);
    }
    if (mounts.tree.empty()) {
        throw std::runtime_error(fmt::format(
            "no cgroup hierarchy under {}: it has neither cgroup.controllers nor a memory or cpuacct mount", root));
    }
    mounts.real = std::ranges::all_of(
        mounts.directories, [](const std::string& path) { return path.empty() || is_cgroup_filesystem(path); });
    return mounts;
}

Address address_at(const Mounts& mounts, std::string path) {
    struct stat status {};
    const bool is_there = ::stat((mounts.tree + path).c_str(), &status) == 0;
    return {&mounts, std::move(path), is_there ? status.st_ino : 0};
}

Fd Address::open_in_tree() const {
    Fd directory = open_directory(mounts->tree + path);
    struct stat status {};
    if (!directory || (::fstat(directory.get(), &status) == 0 && status.st_ino == inode)) return directory;
    errno = ENOENT;
    return {};
}

Fd Address::open(Controller controller) const {
    const std::string& mount = mounts->of(controller);
    if (mount == mounts->tree) return open_in_tree();
    errno = ENOENT;
    if (mount.empty()) return {};
    // Opened first and checked after, so it cannot belong to a successor.
    Fd directory = open_directory(mount + path);
    return directory && open_in_tree() ? std::move(directory) : Fd{};
}

const Fd& Directories::of(Controller controller) {
    // Controllers that are mounted together share the first one's place.
    const auto& mounts = group_.mounts->directories;
    const auto place = std::ranges::find(mounts, group_.mounts->of(controller)) - mounts.begin();
    Fd& directory = opened_[static_cast<std::size_t>(place)];
    if (!directory) directory = group_.open(controller);
    return directory;
}

}  // namespace cgwarden::cgroup
