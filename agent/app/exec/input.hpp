// Gives each run of a command the same standard input.
#pragma once

#include "cgroup/file.hpp"

#include <poll.h>

namespace cgwarden {

inline constexpr std::size_t most_input_kept_bytes = std::size_t{64} << 20;

class Input {
public:
    /// A pipe can be read only once. So if the command may run again, the pipe is read here and its bytes are kept.
    explicit Input(bool may_run_again);

    /// Returns what the command should get in place of this process's standard input, if anything.
    [[nodiscard]] cgroup::Fd begin_run();
    /// What `move_some` waits for.
    [[nodiscard]] pollfd awaited() const;
    /// SIGPIPE must be blocked.
    void move_some();
    void end_run() { to_command_ = {}; }

    /// False once more has come than is kept.
    [[nodiscard]] bool is_whole() const { return is_whole_; }

private:
    off_t start_ = ::lseek(STDIN_FILENO, 0, SEEK_CUR);
    bool is_relayed_ = false;
    bool is_whole_ = true;
    bool has_ended_ = false;
    std::string kept_;
    std::size_t sent_bytes_ = 0;
    cgroup::Fd to_command_;
};

}  // namespace cgwarden
