#include "agent/app/exec/input.hpp"

#include <sys/stat.h>

#include <array>

namespace cgwarden {

Input::Input(bool may_run_again) {
    struct stat status {};
    is_relayed_ =
        may_run_again && ::fstat(STDIN_FILENO, &status) == 0 && (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode));
}

cgroup::Fd Input::begin_run() {
    if (start_ >= 0) ::lseek(STDIN_FILENO, start_, SEEK_SET);
    if (!is_relayed_) return {};
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(cgroup::last_error(), "cannot make a pipe");
    to_command_ = cgroup::Fd(ends[1]);
    ::fcntl(ends[1], F_SETFL, O_NONBLOCK);
    sent_bytes_ = 0;
    return cgroup::Fd(ends[0]);
}

pollfd Input::awaited() const {
    if (!to_command_) return {-1, 0, 0};
    return sent_bytes_ < kept_.size() || has_ended_ ? pollfd{to_command_.get(), POLLOUT, 0}
                                                    : pollfd{STDIN_FILENO, POLLIN, 0};
}

void Input::move_some() {
    if (sent_bytes_ < kept_.size()) {
        const auto written = ::write(to_command_.get(), &kept_[sent_bytes_], kept_.size() - sent_bytes_);
        if (written > 0) sent_bytes_ += static_cast<std::size_t>(written);
        if (written < 0 && errno != EAGAIN) end_run();
        return;
    }
    if (has_ended_) return end_run();
    std::array<char, 65'536> block{};
    const auto bytes = ::read(STDIN_FILENO, block.data(), block.size());
    has_ended_ = bytes == 0 || (bytes < 0 && errno != EAGAIN);
    if (bytes <= 0) return;
    if (!is_whole_ || kept_.size() + static_cast<std::size_t>(bytes) > most_input_kept_bytes) {
        is_whole_ = false;
        std::string().swap(kept_);
        sent_bytes_ = 0;
    }
    kept_.append(block.data(), static_cast<std::size_t>(bytes));
}

}  // namespace cgwarden
