// Boost.Asio behind a light header: the loop, its timers, and threads for work that may block.
#pragma once

#include "agent/base/clock.hpp"

#include <functional>
#include <list>
#include <memory>

namespace boost::asio {
class io_context;
}  // namespace boost::asio

namespace cgwarden {

using Task = std::function<void()>;

class EventLoop {
public:
    EventLoop();
    ~EventLoop();

    /// Until `stop`; it may be run again afterwards.
    void run();
    /// These two may be called from any thread.
    void stop();
    void post(Task task);
    void on_signals(std::initializer_list<int> signals, std::function<void(int)> handler);

    [[nodiscard]] boost::asio::io_context& context();

private:
    struct State;
    std::unique_ptr<State> state_;
};

class Timer {
public:
    explicit Timer(EventLoop& loop);
    ~Timer();

    /// Replaces whatever was due.
    void after_us(std::int64_t delay_us, Task task);
    void after_ms(std::int64_t delay_ms, Task task) { after_us(delay_ms * 1000, std::move(task)); }
    void cancel();

private:
    struct State;
    std::shared_ptr<State> state_;
};

/// Waits on a descriptor that somebody else owns.
class Readable {
public:
    Readable(EventLoop& loop, int descriptor);
    ~Readable();

    /// Between the call of `task` and the next `once`, the descriptor cannot wake the loop.
    void once(Task task);

private:
    struct State;
    std::unique_ptr<State> state_;
};

/// Long jobs on the loop: one after another, and in slices, so that anything else waits for one slice at most.
class Backlog {
public:
    explicit Backlog(EventLoop& loop) : loop_(loop) {}

    /// `slice` is called until it returns true.
    void add(std::function<bool()> slice, bool goes_next = false);

private:
    void run_slice();

    EventLoop& loop_;
    std::list<std::function<bool()>> jobs_;
};

/// One thread, started on first use, that runs tasks in order. Tasks still queued at the end are dropped.
class Worker {
public:
    Worker();
    ~Worker();

    void run(Task task);
    /// Waits for the tasks that it has been given.
    void finish();

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace cgwarden
