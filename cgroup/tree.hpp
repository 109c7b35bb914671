// Follows the cgroup tree: inotify for speed, a rescan for certainty.
#pragma once

#include "cgroup/mounts.hpp"
#include "cgroup/patterns.hpp"

#include <map>
#include <unordered_map>

struct inotify_event;

namespace cgwarden::cgroup {

inline constexpr std::size_t max_cgroups = 50'000;

/// Something that happened to the cgroup of a container or a service, or to one above.
struct TreeEvent {
    enum class Kind {
        appeared,
        vanished,
        settings,  ///< A weight, limit or other file was written.
        members,   ///< A process was put in, or the group filled or emptied.
        branch,    ///< A cgroup that is no container got a memory or CPU setting, or gained or lost such a child.
    };
    Kind kind;
    std::string path;
    ino_t inode = 0;
};

class Tree {
public:
    using Classify = std::function<Role(const std::string& path)>;
    using Warn = std::function<void(const std::string& message)>;

    Tree(const Mounts& mounts, Classify classify, Warn warn);

    /// Readable when `drain` has something to tell. Negative without inotify.
    [[nodiscard]] int descriptor() const { return inotify_.get(); }

    /// Whether containers can come and go unannounced, so that every sample needs a rescan.
    [[nodiscard]] bool is_blind() const { return blind_; }

    /// On v2 a write is seen only when its file is closed: memory.events would otherwise raise an event
    /// a hundred times a second in each container that sits at its limit.
    [[nodiscard]] bool sees_every_write() const { return mounts_.real && !mounts_.is_v2(); }

    /// Whether a watched container tells when its first process comes and its last one goes, however far down.
    [[nodiscard]] bool announces_population() const { return mounts_.is_v2(); }

    [[nodiscard]] std::vector<TreeEvent> rescan();
    /// The same in pieces: `continue_rescan` visits one cgroup, for as long as `is_rescanning`.
    void begin_rescan();
    [[nodiscard]] std::vector<TreeEvent> continue_rescan();
    [[nodiscard]] bool is_rescanning() const { return !unvisited_.empty(); }

    [[nodiscard]] std::vector<TreeEvent> drain();

    /// Watches every place where the container's settings can change. False if one is left unwatched.
    bool watch_container(const std::string& path, const Match& match);

    [[nodiscard]] bool is_container(const std::string& path) const;

private:
    struct Known {
        ino_t inode = 0;
        Role role = Role::branch;
        std::uint64_t last_scan = 0;
        std::vector<int> watches;
    };
    using Entry = std::map<std::string, Known>::iterator;

    [[nodiscard]] std::uint32_t directory_events() const;
    void visit_next();
    void visit(const std::string& path, ino_t inode);
    void visit_subtree(const std::string& path);
    void forget_subtree(const std::string& path);
    Entry forget(Entry entry);
    bool watch(Entry entry, const std::string& file, std::uint32_t events);
    void interpret(const inotify_event& event);
    void touch_containers_under(const std::string& path, TreeEvent::Kind kind);

    const Mounts& mounts_;
    Classify classify_;
    Warn warn_;
    Fd inotify_;
    bool blind_ = false;
    dev_t device_ = 0;
    std::uint64_t scan_ = 0;
    std::map<std::string, Known> known_;
    std::unordered_map<int, Entry> by_watch_;
    std::vector<std::pair<std::string, ino_t>> unvisited_;
    std::vector<TreeEvent> events_;
};

}  // namespace cgwarden::cgroup
