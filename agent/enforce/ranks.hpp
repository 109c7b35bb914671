// Keeps the ranks that the engine has asked for on their cgroups, which others may reset or make anew.
#pragma once

#include "agent/enforce/changes.hpp"
#include "policy/history.hpp"

namespace cgwarden {

class Ranks {
public:
    /// Gives the cgroup the rank that `history` has for it: for memory or for CPU, as the action says.
    void carry_out(const policy::Action& action, const policy::History& history, Changes& changes, const Done& done);
    /// For a cgroup that has come, gone or been written to.
    void keep(const std::string& path, const policy::History& history, Changes& changes);

private:
    cgroup::Address locate(const std::string& path, const policy::Rank& rank, Changes& changes);

    /// Of the branches and services with a rank. systemd keeps their settings after their cgroups have gone.
    std::map<std::string, cgroup::Address> addresses_;
};

}  // namespace cgwarden
