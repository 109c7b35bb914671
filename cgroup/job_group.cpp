#include "cgroup/job_group.hpp"

#include "cgroup/knobs.hpp"
#include "cgroup/lines.hpp"
#include "cgroup/members.hpp"
#include "cgroup/process.hpp"
#include "cgroup/systemd.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <chrono>
#include <csignal>
#include <set>
#include <thread>

namespace cgwarden::cgroup {
namespace {

/// One for each hierarchy, with that of v2 last.
std::vector<std::string> cgroups_of(pid_t pid) {
    std::vector<std::string> paths;
    for_each_line(read_path(proc_path(pid, "cgroup")), [&](std::string_view line) {
        paths.emplace_back(line.substr(std::min(line.find('/'), line.size())));
    });
    return paths;
}

/// Returns whether it came to hold.
bool await(const std::function<bool()>& holds, std::chrono::seconds patience) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    for (; !holds(); std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
        if (std::chrono::steady_clock::now() > deadline) return false;
    }
    return true;
}

}  // namespace

JobGroup::JobGroup(std::string cgroup_root, std::string parent, std::string name)
    : cgroup_root_(std::move(cgroup_root)), parent_(std::move(parent)), name_(std::move(name)) {
    while (parent_.ends_with('/')) parent_.pop_back();
    if (const auto own = cgroups_of(::getpid()); !own.empty()) origin_ = own.back();
}

std::vector<std::string> JobGroup::hierarchies() const {
    std::set<std::string> all(mounts_.directories.begin(), mounts_.directories.end());
    all.insert(mounts_.unified);
    all.erase("");
    all.erase(mounts_.tree);
    // The agent finds it by the tree, and should find it complete.
    std::vector<std::string> ordered(all.begin(), all.end());
    ordered.push_back(mounts_.tree);
    return ordered;
}

void JobGroup::make_for(const std::vector<pid_t>& pids, const std::string& description) {
    mounts_ = find_mounts(cgroup_root_);
    if (!mounts_.real) throw std::runtime_error(cgroup_root_ + " is no cgroup filesystem");
    if (!Systemd::manages(mounts_)) return make_directly(pids);
    const std::string slice = parent_.empty() ? "-.slice" : parent_.substr(parent_.rfind('/') + 1);
    if (const auto problem = Systemd::start_scope({name_ + ".scope", slice, description, pids}, mounts_.version);
        !problem.empty())
        throw std::runtime_error(problem);
    if (!await([&] { return std::ranges::all_of(pids, [&](pid_t pid) { return find_by(pid); }); },
               std::chrono::seconds(25)))
        throw std::runtime_error("systemd did not start the scope");
}

void JobGroup::make_directly(const std::vector<pid_t>& pids) {
    path_ = parent_ + "/" + name_;
    for (const std::string& hierarchy : hierarchies()) {
        const bool is_made = ::mkdir((hierarchy + path_).c_str(), 0755) == 0;
        auto error = is_made || errno == EEXIST ? std::error_code{} : last_error();
        // On v1 a parent may be in only some of the hierarchies.
        if (error && hierarchy != mounts_.tree) continue;
        for (const pid_t pid : pids) {
            if (!error) error = write_at(open_directory(hierarchy + path_), "cgroup.procs", std::to_string(pid));
        }
        if (error) throw std::system_error(error, hierarchy + parent_);
    }
    write_knob(address_at(mounts_, path_), Knob::weight, to_kernel_weight(1, mounts_.version));
}

bool JobGroup::find_by(pid_t pid) {
    if (mounts_.tree.empty()) mounts_ = find_mounts(cgroup_root_);
    const auto paths = cgroups_of(pid);
    const auto found = std::ranges::find_if(
        paths, [&](const std::string& path) { return path.ends_with(name_) || path.ends_with(name_ + ".scope"); });
    if (found != paths.end()) path_ = *found;
    return found != paths.end();
}

bool JobGroup::holds_caller() const { return std::ranges::count(cgroups_of(::getpid()), path_) > 0; }

bool JobGroup::signal_others(int signal) const {
    bool any = false;
    // On v1 a user's own manager has only some of the hierarchies.
    Mounts one = mounts_;
    for (const std::string& hierarchy : path_.empty() ? std::vector<std::string>{} : hierarchies()) {
        one.tree = hierarchy;
        const Address group = address_at(one, path_);
        if (group.inode == 0) continue;
        for (const pid_t pid : list_members(group).value_or(std::vector<pid_t>{}))
            any = (pid != ::getpid() && ::kill(pid, signal) == 0) || any;
        // This reaches processes that have become another user's too.
        if (signal == SIGKILL && !any && !holds_caller()) write_at(group.open_in_tree(), "cgroup.kill", "1");
        break;
    }
    return any;
}

void JobGroup::remove() const {
    if (path_.empty()) return;
    const bool is_inside = holds_caller();
    // systemd removes a scope once it is empty.
    if (path_.ends_with(".scope")) return;
    for (const std::string& hierarchy : hierarchies()) {
        const bool is_v2 = mounts_.is_v2() || hierarchy == mounts_.unified;
        if (is_inside) write_at(open_directory(hierarchy + (is_v2 ? origin_ : "")), "cgroup.procs", "0");
        const auto is_removed = [&] {
            const Fd top = open_directory(hierarchy + path_);
            // The command may have made cgroups of its own. Each pass takes the lowest.
            walk(top, [](const Fd& directory) {
                return for_each_subdirectory(
                    directory, [&](const char* name, ino_t) { ::unlinkat(directory.get(), name, AT_REMOVEDIR); });
            });
            return ::rmdir((hierarchy + path_).c_str()) == 0 || errno != EBUSY;
        };
        await(is_removed, std::chrono::seconds(10));
    }
}

}  // namespace cgwarden::cgroup
