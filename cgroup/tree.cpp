#include "cgroup/tree.hpp"

#include <fmt/format.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include <algorithm>

namespace cgwarden::cgroup {
namespace {

constexpr std::ptrdiff_t max_depth = 32;

}  // namespace

Tree::Tree(const Mounts& mounts, Classify classify, Warn warn)
    : mounts_(mounts),
      classify_(std::move(classify)),
      warn_(std::move(warn)),
      inotify_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
    if (!inotify_) {
        warn_(fmt::format(
            "no inotify ({}), so the tree is rescanned at every sample; raise fs.inotify.max_user_instances",
            last_error().message()));
    }
}

std::uint32_t Tree::directory_events() const {
    return IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR | (sees_every_write() ? IN_MODIFY : IN_CLOSE_WRITE);
}

std::vector<TreeEvent> Tree::rescan() {
    begin_rescan();
    while (is_rescanning()) {
        auto events = continue_rescan();
        events_.swap(events);
    }
    return std::exchange(events_, {});
}

void Tree::begin_rescan() {
    struct stat root {};
    if (::stat(mounts_.tree.c_str(), &root) == 0) device_ = root.st_dev;
    ++scan_;
    blind_ = false;
    unvisited_ = {{"", root.st_ino}};
}

std::vector<TreeEvent> Tree::continue_rescan() {
    visit_next();
    if (!is_rescanning()) {
        unvisited_.shrink_to_fit();
        for (auto entry = known_.begin(); entry != known_.end();)
            entry = entry->second.last_scan == scan_ ? std::next(entry) : forget(entry);
    }
    return std::exchange(events_, {});
}

void Tree::visit_next() {
    const auto [path, inode] = std::move(unvisited_.back());
    unvisited_.pop_back();
    visit(path, inode);
}

void Tree::visit_subtree(const std::string& path) {
    const auto others = unvisited_.size();
    for (visit(path, 0); unvisited_.size() > others;) visit_next();
}

void Tree::visit(const std::string& path, ino_t inode) {
    const Role role = path.empty() ? Role::branch : classify_(path);
    auto entry = known_.find(path);
    const auto is_known = [&] {
        return entry != known_.end() && entry->second.inode == inode && entry->second.role == role;
    };
    // Listings and events are old news by now, so the directory itself has the last word on a change.
    if (!is_known() && role != Role::helper) inode = address_at(mounts_, path).inode;
    if (!is_known()) {
        forget_subtree(path);
        if (inode == 0 || role == Role::helper) return;
        if (known_.size() >= max_cgroups || std::ranges::count(path, '/') > max_depth) {
            warn_(fmt::format("some cgroups are not followed: the limits are {} cgroups and {} levels", max_cgroups,
                              max_depth));
            return;
        }
        entry = known_.emplace(path, Known{inode, role, scan_, {}}).first;
        if (role != Role::branch) events_.push_back({TreeEvent::Kind::appeared, path, inode});
    }
    entry->second.last_scan = scan_;
    if (role == Role::container) return;

    const Fd directory = open_directory(mounts_.tree + path);
    struct stat status {};
    if (directory && ::fstat(directory.get(), &status) == 0 && status.st_dev != device_) return;
    // The watch comes before the listing, so that no child falls between them.
    if (entry->second.watches.empty() && !watch(entry, mounts_.tree + path, directory_events()) && errno != ENOENT &&
        errno != EACCES)
        blind_ = true;
    const auto others = static_cast<std::ptrdiff_t>(unvisited_.size());
    const bool listed = for_each_subdirectory(
        directory, [&](const char* name, ino_t child) { unvisited_.emplace_back(path + "/" + name, child); });
    if (!listed && !means_gone(last_error())) {
        warn_(fmt::format("cannot list {}{} ({}), so new containers below it are not seen", mounts_.tree, path,
                          last_error().message()));
        // Not being able to look is no proof that they have gone.
        for (auto below = known_.lower_bound(path + "/"); below != known_.end() && below->first.starts_with(path + "/");
             ++below)
            below->second.last_scan = scan_;
    }
    // The oldest is visited first.
    std::sort(unvisited_.begin() + others, unvisited_.end(),
              [](const auto& one, const auto& other) { return one.second > other.second; });
}

void Tree::forget_subtree(const std::string& path) {
    const auto entry = known_.find(path);
    if (entry == known_.end()) return;
    const std::string prefix = path + "/";
    forget(entry);
    for (auto below = known_.lower_bound(prefix); below != known_.end() && below->first.starts_with(prefix);)
        below = forget(below);
}

Tree::Entry Tree::forget(Entry entry) {
    // A watch pins its inode, and removing a cgroup does not remove the watch.
    for (const int watch : entry->second.watches) {
        ::inotify_rm_watch(inotify_.get(), watch);
        by_watch_.erase(watch);
    }
    if (entry->second.role != Role::branch)
        events_.push_back({TreeEvent::Kind::vanished, entry->first, entry->second.inode});
    return known_.erase(entry);
}

bool Tree::watch(Entry entry, const std::string& file, std::uint32_t events) {
    const int watch = ::inotify_add_watch(inotify_.get(), file.c_str(), events);
    if (watch < 0 && errno == ENOSPC) {
        warn_("out of inotify watches, so some changes are found by polling; raise fs.inotify.max_user_watches");
        errno = ENOSPC;
    }
    if (watch >= 0 && by_watch_.emplace(watch, entry).second) entry->second.watches.push_back(watch);
    return watch >= 0;
}

bool Tree::watch_container(const std::string& path, const Match& match) {
    const auto entry = known_.find(path);
    if (entry == known_.end()) return false;
    bool complete = true;
    const auto watch_in = [&](const std::string& mount) {
        complete = watch(entry, mount + path, directory_events()) && complete;
        if (may_have_child(match.runtime))
            complete = (watch(entry, mount + path + "/container", directory_events()) || errno == ENOENT) && complete;
    };
    watch_in(mounts_.tree);
    const std::string& cpu_mount = mounts_.of(Controller::cpu);
    if (!cpu_mount.empty() && cpu_mount != mounts_.tree) {
        watch_in(cpu_mount);
        if (match.has_own_parent)
            complete = watch(entry, cpu_mount + path.substr(0, path.rfind('/')), directory_events()) && complete;
    }
    if (mounts_.is_v2()) complete = watch(entry, mounts_.tree + path + "/cgroup.events", IN_MODIFY) && complete;
    return complete;
}

bool Tree::is_container(const std::string& path) const {
    const auto entry = known_.find(path);
    return entry != known_.end() && entry->second.role == Role::container;
}

std::vector<TreeEvent> Tree::drain() {
    alignas(inotify_event) std::array<char, std::size_t{16} * 1024> bytes;
    bool overflowed = false;
    for (ssize_t size = 0; (size = ::read(inotify_.get(), bytes.data(), bytes.size())) > 0;) {
        for (const char* at = bytes.data(); at < bytes.data() + size;) {
            const auto& event = *reinterpret_cast<const inotify_event*>(at);
            at += sizeof event + event.len;
            overflowed = overflowed || (event.mask & IN_Q_OVERFLOW) != 0;
            interpret(event);
        }
        if (static_cast<std::size_t>(size) < bytes.size() / 2) break;
    }
    if (!overflowed) return std::exchange(events_, {});
    warn_("the inotify queue overflowed, so the tree was rescanned; fs.inotify.max_queued_events sets its size");
    touch_containers_under("", TreeEvent::Kind::members);
    return rescan();
}

void Tree::interpret(const inotify_event& event) {
    const auto watched = by_watch_.find(event.wd);
    if (watched == by_watch_.end()) return;
    const auto& [path, known] = *watched->second;
    const std::string_view name = event.len > 0 ? event.name : "";

    if (known.role != Role::branch) {
        const bool about_members = name.empty() || name == "cgroup.procs" || name == "tasks";
        events_.push_back({about_members ? TreeEvent::Kind::members : TreeEvent::Kind::settings, path, known.inode});
    }
    if (known.role == Role::container) return;
    if ((event.mask & IN_ISDIR) != 0) {
        const std::string child = fmt::format("{}/{}", path, name);
        const auto is_stranger = [&] { return known_.contains(child) && !is_container(child); };
        const bool was_stranger = is_stranger();
        visit_subtree(child);
        if (!path.empty() && (was_stranger || is_stranger()))
            events_.push_back({TreeEvent::Kind::branch, path, known.inode});
    } else if (name == "cgroup.subtree_control") {
        touch_containers_under(path, TreeEvent::Kind::settings);
    } else if (name.starts_with("memory.") || name.starts_with("cpu.")) {
        events_.push_back({TreeEvent::Kind::branch, path, known.inode});
    }
}

void Tree::touch_containers_under(const std::string& path, TreeEvent::Kind kind) {
    const std::string prefix = path + "/";
    for (auto below = known_.lower_bound(prefix); below != known_.end() && below->first.starts_with(prefix); ++below) {
        if (below->second.role != Role::branch) events_.push_back({kind, below->first, below->second.inode});
    }
}

}  // namespace cgwarden::cgroup
