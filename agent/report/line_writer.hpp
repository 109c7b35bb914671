// Writes lines from a thread of its own, so that a blocked or failing output never holds up the loop.
#pragma once

#include "agent/base/errors.hpp"
#include "cgroup/file.hpp"

#include <memory>

namespace cgwarden {

class LineWriter {
public:
    /// Each kind has a backlog of its own, so that none pushes out another. Only samples are given up on an error.
    enum class Worth { sample, routine, action };

    /// `failed` is called from the writing thread, once for each run of errors.
    LineWriter(cgroup::Fd output, Warn failed);
    ~LineWriter();

    /// `lines` is whole lines.
    void write(std::string lines, Worth worth);
    /// The buffer of an earlier batch, emptied, to save allocating the next.
    [[nodiscard]] std::string spare_buffer();
    /// Later lines go to `output`.
    void redirect(cgroup::Fd output);

    /// Returns whether everything went out in time.
    bool flush(std::int64_t timeout_ms);
    [[nodiscard]] std::int64_t dropped_lines() const;

private:
    struct Shared;
    std::shared_ptr<Shared> shared_;
};

}  // namespace cgwarden
