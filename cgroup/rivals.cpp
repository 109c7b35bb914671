#include "cgroup/rivals.hpp"

#include "cgroup/knobs.hpp"
#include "cgroup/members.hpp"

namespace cgwarden::cgroup {

Rivalry read_rivalry(const Mounts& mounts, const std::string& path,
                     const std::function<bool(const std::string&)>& is_counted) {
    Rivalry rivalry;
    const std::string& mount = mounts.of(Controller::cpu);
    if (mount.empty()) return rivalry;
    const auto weight_of = [&](const Fd& directory) {
        const auto weight = read_kernel_weight(directory, mounts.version);
        return weight ? from_kernel_weight(*weight, mounts.version) : Count{};
    };
    const Fd directory = open_directory(mount + path);
    rivalry.own_weight = weight_of(directory);
    rivalry.own_kernel_weight = read_kernel_weight(directory, mounts.version);
    rivalry.holds_processes = !read_at(directory, "cgroup.procs").value_or("").empty();
    for_each_subdirectory(directory, [&](const char* name, ino_t) {
        const std::string child_path = path + "/" + name;
        if (is_counted(child_path)) return;
        rivalry.holds_strangers = rivalry.holds_strangers || recognise(child_path).role != Role::helper;
        const Fd child = open_directory(mount + child_path);
        if (is_populated(child, mounts.version) == true) rivalry.rival_weight += weight_of(child).value_or(0);
    });
    return rivalry;
}

}  // namespace cgwarden::cgroup
