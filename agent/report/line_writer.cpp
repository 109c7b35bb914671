#include "agent/report/line_writer.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <condition_variable>
#include <deque>
#include <thread>

namespace cgwarden {
namespace {

/// The newest report is always let in, whatever its size.
constexpr std::size_t most_sample_bytes = std::size_t{2} << 20;
constexpr std::size_t most_bytes_of_other_kinds = std::size_t{8} << 20;
constexpr std::size_t small_batch_bytes = std::size_t{64} << 10;
constexpr int wanted_pipe_bytes = 1 << 20;
constexpr std::chrono::milliseconds retry_pause{250};

class Output {
public:
    explicit Output(cgroup::Fd file) : file_(std::move(file)) {
        struct stat status {};
        ::fstat(file_.get(), &status);
        is_regular_ = S_ISREG(status.st_mode);
        if (S_ISFIFO(status.st_mode)) {
            ::fcntl(file_.get(), F_SETPIPE_SZ, wanted_pipe_bytes);
            pipe_bytes_ = static_cast<std::size_t>(std::max(PIPE_BUF, ::fcntl(file_.get(), F_GETPIPE_SZ)));
        }
    }

    /// Takes what was written off `lines`.
    std::error_code write(std::string_view& lines) {
        if (is_regular_ && !std::exchange(has_begun_, true)) end_half_line();
        for (std::size_t done = 0; !lines.empty();) {
            const auto chunk = next_chunk(lines.substr(done));
            const auto written = ::write(file_.get(), chunk.data(), chunk.size());
            if (written < 0 && errno == EAGAIN) {
                pollfd writable{file_.get(), POLLOUT, 0};
                ::poll(&writable, 1, -1);
            } else if (written < 0 && errno != EINTR) {
                const auto error = cgroup::last_error();
                if (done > 0 && !take_back(done)) lines.remove_prefix(done);
                return error;
            }
            done += static_cast<std::size_t>(std::max<ssize_t>(0, written));
            const auto whole_bytes = lines.substr(0, done).rfind('\n') + 1;
            lines.remove_prefix(whole_bytes);
            done -= whole_bytes;
        }
        return {};
    }

private:
    /// No more than a pipe takes in one piece, so that a reader never sees half a line, even if the agent dies.
    [[nodiscard]] std::string_view next_chunk(std::string_view lines) const {
        if (pipe_bytes_ == 0 || lines.size() <= PIPE_BUF) return lines;
        int unread_bytes = 1;
        ::ioctl(file_.get(), FIONREAD, &unread_bytes);
        const auto last_end = lines.rfind('\n', (unread_bytes == 0 ? pipe_bytes_ : PIPE_BUF) - 1);
        return lines.substr(0, (last_end == std::string_view::npos ? lines.find('\n') : last_end) + 1);
    }

    /// An agent that was killed in mid-write leaves one, which would spoil the next record.
    void end_half_line() const {
        const cgroup::Fd readable(::open(fmt::format("/proc/self/fd/{}", file_.get()).c_str(), O_RDONLY | O_CLOEXEC));
        char last = 0;
        if (::lseek(readable.get(), -1, SEEK_END) >= 0 && ::read(readable.get(), &last, 1) == 1 && last != '\n')
            std::ignore = ::write(file_.get(), "\n", 1);
    }

    /// Removes the half line that a full disk has left.
    [[nodiscard]] bool take_back(std::size_t bytes) const {
        const auto start = is_regular_ ? ::lseek(file_.get(), -static_cast<off_t>(bytes), SEEK_CUR) : -1;
        return start >= 0 && ::ftruncate(file_.get(), start) == 0;
    }

    cgroup::Fd file_;
    bool is_regular_ = false;
    bool has_begun_ = false;
    std::size_t pipe_bytes_ = 0;
};

}  // namespace

struct LineWriter::Shared {
    struct Batch {
        std::string lines;
        Worth worth;
    };

    std::size_t& bytes_of(Worth worth) { return queued_bytes.at(static_cast<std::size_t>(worth)); }

    void make_room(Worth worth, std::size_t wanted_bytes) {
        const auto most_bytes = worth == Worth::sample ? most_sample_bytes : most_bytes_of_other_kinds;
        while (bytes_of(worth) > 0 && bytes_of(worth) + wanted_bytes > most_bytes) {
            const auto oldest = std::ranges::find(queue, worth, &Batch::worth);
            dropped += std::ranges::count(oldest->lines, '\n');
            bytes_of(worth) -= oldest->lines.size();
            queue.erase(oldest);
        }
    }

    void run() {
        std::unique_lock lock(mutex);
        while (true) {
            changed.wait(lock, [&] { return closed || !queue.empty(); });
            if (closed) return;
            Batch batch = std::move(queue.front());
            queue.pop_front();
            bytes_of(batch.worth) -= batch.lines.size();
            writing = true;
            const auto destination = output;
            lock.unlock();
            std::string_view rest = batch.lines;
            const auto error = destination->write(rest);
            lock.lock();
            writing = false;
            if (error) {
                hold_back({std::string(rest), batch.worth}, error, lock);
            } else {
                failing = false;
                if (batch.lines.capacity() > spare.capacity()) spare = std::move(batch.lines);
                drained.notify_all();
            }
        }
    }

    void hold_back(Batch rest, std::error_code error, std::unique_lock<std::mutex>& lock) {
        if (!std::exchange(failing, true) && failed) failed(error.message());
        if (rest.worth == Worth::sample) {
            dropped += std::ranges::count(rest.lines, '\n');
        } else {
            bytes_of(rest.worth) += rest.lines.size();
            queue.push_front(std::move(rest));
        }
        drained.notify_all();
        changed.wait_for(lock, retry_pause, [&] { return closed; });
    }

    std::mutex mutex;
    std::condition_variable changed;
    std::condition_variable drained;
    std::shared_ptr<Output> output;
    Warn failed;
    std::deque<Batch> queue;
    std::array<std::size_t, 3> queued_bytes{};
    std::string spare;
    std::int64_t dropped = 0;
    bool writing = false;
    bool failing = false;
    bool closed = false;
};

LineWriter::LineWriter(cgroup::Fd output, Warn failed) : shared_(std::make_shared<Shared>()) {
    redirect(std::move(output));
    shared_->failed = std::move(failed);
    // Detached, since it may be stuck in a write for ever.
    std::thread([shared = shared_] { shared->run(); }).detach();
}

LineWriter::~LineWriter() {
    const std::lock_guard lock(shared_->mutex);
    shared_->closed = true;
    shared_->failed = {};
    shared_->changed.notify_all();
}

void LineWriter::write(std::string lines, Worth worth) {
    if (lines.empty()) return;
    {
        const std::lock_guard lock(shared_->mutex);
        auto& queue = shared_->queue;
        shared_->make_room(worth, lines.size());
        shared_->bytes_of(worth) += lines.size();
        if (!queue.empty() && queue.back().worth == worth &&
            queue.back().lines.size() + lines.size() < small_batch_bytes) {
            queue.back().lines += lines;
        } else {
            queue.push_back({std::move(lines), worth});
        }
    }
    shared_->changed.notify_all();
}

std::string LineWriter::spare_buffer() {
    const std::lock_guard lock(shared_->mutex);
    shared_->spare.clear();
    return std::move(shared_->spare);
}

void LineWriter::redirect(cgroup::Fd output) {
    auto other = std::make_shared<Output>(std::move(output));
    const std::lock_guard lock(shared_->mutex);
    shared_->output.swap(other);
}

bool LineWriter::flush(std::int64_t timeout_ms) {
    std::unique_lock lock(shared_->mutex);
    const auto is_idle = [&] { return shared_->queue.empty() && !shared_->writing; };
    shared_->drained.wait_for(lock, std::chrono::milliseconds(timeout_ms),
                              [&] { return is_idle() || shared_->failing; });
    return is_idle() && !shared_->failing;
}

std::int64_t LineWriter::dropped_lines() const {
    const std::lock_guard lock(shared_->mutex);
    return shared_->dropped;
}

}  // namespace cgwarden
