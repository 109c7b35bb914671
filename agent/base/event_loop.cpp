#include "agent/base/event_loop.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>

namespace cgwarden {

namespace asio = boost::asio;
using boost::system::error_code;

struct EventLoop::State {
    void await_signal() {
        signals.async_wait([this](error_code error, int signal) {
            if (error) return;
            await_signal();
            on_signal(signal);
        });
    }

    asio::io_context context{1};
    asio::signal_set signals{context};
    std::function<void(int)> on_signal;
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() {
    state_->context.restart();
    state_->context.run();
}

void EventLoop::stop() { state_->context.stop(); }
void EventLoop::post(Task task) { asio::post(state_->context, std::move(task)); }
asio::io_context& EventLoop::context() { return state_->context; }

void EventLoop::on_signals(std::initializer_list<int> signals, std::function<void(int)> handler) {
    for (const int signal : signals) state_->signals.add(signal);
    state_->on_signal = std::move(handler);
    state_->await_signal();
}

struct Timer::State {
    asio::steady_timer timer;
    /// A wait that has already expired cannot be cancelled, so it checks this instead.
    std::uint64_t generation = 0;
};

Timer::Timer(EventLoop& loop) : state_(std::make_shared<State>(State{asio::steady_timer(loop.context())})) {}
Timer::~Timer() = default;

void Timer::after_us(std::int64_t delay_us, Task task) {
    state_->timer.expires_after(std::chrono::microseconds(delay_us));
    state_->timer.async_wait(
        [weak = std::weak_ptr(state_), generation = ++state_->generation, task = std::move(task)](error_code) {
            if (const auto state = weak.lock(); state && state->generation == generation) task();
        });
}

void Timer::cancel() {
    ++state_->generation;
    state_->timer.cancel();
}

struct Readable::State {
    int descriptor;
    asio::posix::stream_descriptor stream;
};

Readable::Readable(EventLoop& loop, int descriptor)
    : state_(std::make_unique<State>(State{descriptor, asio::posix::stream_descriptor(loop.context())})) {}

Readable::~Readable() { state_->stream.release(); }

void Readable::once(Task task) {
    state_->stream.assign(state_->descriptor);
    state_->stream.async_wait(asio::posix::stream_descriptor::wait_read,
                              [this, task = std::move(task)](error_code error) {
                                  if (error) return;
                                  state_->stream.release();
                                  task();
                              });
}

void Backlog::add(std::function<bool()> slice, bool goes_next) {
    jobs_.insert(goes_next && !jobs_.empty() ? std::next(jobs_.begin()) : jobs_.end(), std::move(slice));
    if (jobs_.size() == 1) loop_.post([this] { run_slice(); });
}

void Backlog::run_slice() {
    if (jobs_.front()()) jobs_.pop_front();
    if (!jobs_.empty()) loop_.post([this] { run_slice(); });
}

struct Worker::State {
    asio::thread_pool pool{1};
};

Worker::Worker() = default;
Worker::~Worker() = default;

void Worker::finish() {
    if (const auto state = std::move(state_)) state->pool.join();
}

void Worker::run(Task task) {
    if (!state_) state_ = std::make_unique<State>();
    asio::post(state_->pool, std::move(task));
}

}  // namespace cgwarden
