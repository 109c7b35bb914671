// A cgroup that is made for one run of a command, and removed with all that is left in it.
#pragma once

#include "cgroup/mounts.hpp"

#include <vector>

namespace cgwarden::cgroup {

class JobGroup {
public:
    /// `parent` is a path. Under systemd it is a slice's, and for a plain user it is within that user's own manager.
    /// Changes nothing yet.
    JobGroup(std::string cgroup_root, std::string parent, std::string name);

    /// Makes the group, at the lowest CPU weight, and moves the processes into it. Throws if that cannot be done.
    void make_for(const std::vector<pid_t>& pids, const std::string& description);

    /// Learns where the group is from a process. Returns whether that one is inside.
    bool find_by(pid_t pid);

    /// To all of its processes but the caller. Returns whether there were any.
    bool signal_others(int signal) const;

    /// Call when no process is left in it but, perhaps, the caller.
    void remove() const;

private:
    void make_directly(const std::vector<pid_t>& pids);
    [[nodiscard]] bool holds_caller() const;
    [[nodiscard]] std::vector<std::string> hierarchies() const;

    std::string cgroup_root_;
    std::string parent_;
    std::string name_;
    std::string origin_;  ///< The cgroup v2 path of the process that made it.
    std::string path_;    ///< Empty until it exists.
    Mounts mounts_;
};

}  // namespace cgwarden::cgroup
