#include "agent/enforce/state_dir.hpp"

#include <sys/file.h>

#include <filesystem>

namespace cgwarden {

StateDir::StateDir(std::string path) : path_(std::move(path)) {
    std::error_code error;
    std::filesystem::create_directories(path_, error);
    lock_ = cgroup::Fd(::open((path_ + "/lock").c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
    if (lock_ && ::flock(lock_.get(), LOCK_EX | LOCK_NB) == 0) return;
    if (errno == EWOULDBLOCK) throw StateDirBusy("another cgwarden is already running with state_dir " + path_);
    throw std::system_error(error ? error : cgroup::last_error(), "cannot use state_dir " + path_);
}

}  // namespace cgwarden
