// Where each controller's files are.
#pragma once

#include "cgroup/parse.hpp"

#include <array>

namespace cgwarden::cgroup {

enum class Controller : std::size_t { memory, cpu, cpuacct, freezer, pids, blkio };
inline constexpr std::size_t controller_count = 6;

struct Mounts {
    Version version = Version::v2;
    /// False for a directory that only looks like a cgroup tree.
    bool real = false;
    /// The hierarchy that is walked, and whose inodes identify containers.
    std::string tree;
    /// Empty where a controller is not mounted. On v2 they are all `tree`.
    std::array<std::string, controller_count> directories;
    /// The v2 tree beside a hybrid host's v1 ones, which has only the pressure files; or empty.
    std::string unified = {};
    /// Whether a parent's unclaimed memory protection goes to its children.
    bool protects_recursively = false;

    [[nodiscard]] const std::string& of(Controller controller) const {
        return directories[static_cast<std::size_t>(controller)];
    }
    [[nodiscard]] bool is_v2() const { return version == Version::v2; }

    /// v1 takes a process off its cgroup's list as soon as it starts to exit, with its memory still held.
    [[nodiscard]] bool lists_exiting_processes() const { return is_v2(); }
    /// Whether a cgroup's controllers can come and go one by one, as its runtime sets it up and takes it down.
    [[nodiscard]] bool has_separate_hierarchies() const { return !is_v2(); }
    /// Whether the controller can be used at the top of the tree.
    [[nodiscard]] bool offers(Controller controller) const;
};

/// Throws std::runtime_error if there is no hierarchy under `root`.
[[nodiscard]] Mounts find_mounts(const std::string& root);

/// Names one cgroup for good: a later cgroup at the same path is out of its reach.
struct Address {
    const Mounts* mounts = nullptr;
    std::string path;  ///< With a leading slash.
    ino_t inode = 0;

    /// Invalid, with errno set, if the cgroup has gone or has no directory for this controller.
    [[nodiscard]] Fd open(Controller controller) const;
    [[nodiscard]] Fd open_in_tree() const;
};

/// The cgroup that is at the path now. Its inode is 0 if there is none.
[[nodiscard]] Address address_at(const Mounts& mounts, std::string path);

/// A cgroup's directories, each opened when it is first needed and then kept.
class Directories {
public:
    explicit Directories(const Address& group) : group_(group) {}

    /// As `Address::open`.
    [[nodiscard]] const Fd& of(Controller controller);

private:
    const Address& group_;
    std::array<Fd, controller_count> opened_;
};

}  // namespace cgwarden::cgroup
