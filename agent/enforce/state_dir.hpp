// The directory that holds the ledger, the known identities and the control socket, and the lock that admits one agent
// to it.
#pragma once

#include "cgroup/file.hpp"

#include <stdexcept>

namespace cgwarden {

struct StateDirBusy : std::runtime_error {
    using std::runtime_error::runtime_error;
};

class StateDir {
public:
    /// Makes it if need be. Throws StateDirBusy if another agent holds it, and std::system_error otherwise.
    explicit StateDir(std::string path);

    [[nodiscard]] std::string ledger_path() const { return path_ + "/ledger"; }
    [[nodiscard]] std::string identities_path() const { return path_ + "/identities"; }
    [[nodiscard]] static std::string socket_path(const std::string& state_dir) { return state_dir + "/control.sock"; }

private:
    std::string path_;
    cgroup::Fd lock_;
};

}  // namespace cgwarden
