// Serves the control socket's requests. The slow part of each runs off the loop, for one request at a time.
#pragma once

#include "agent/control/answers.hpp"
#include "agent/control/server.hpp"

#include <future>

namespace cgwarden {

class Requests {
public:
    struct Agent {
        const Config& config;
        Warden& warden;
        std::function<std::int64_t()> dropped_records;
        /// Takes a config that has been read, or throws why it could not be. Must end by calling `done`.
        std::function<void(std::future<Config>& next, std::function<void(const Reply&)> done)> reload;
    };

    Requests(EventLoop& loop, std::string config_path, Agent agent)
        : loop_(loop), config_path_(std::move(config_path)), agent_(std::move(agent)) {}

    /// As `ControlServer::Handle`.
    Task handle(const std::string& line, const ControlServer::Respond& respond);
    /// For SIGHUP. Does nothing if a reload is waiting its turn.
    void reload_unasked();
    /// Frees something off the loop, before the next request is served.
    void discard(std::shared_ptr<const void> thing) {
        worker_.run([thing = std::move(thing)] {});
    }

private:
    void add(Request request, ControlServer::Respond respond);
    void serve_first();
    void finish_first(std::string lines);
    template <class Result>
    void off_loop(std::function<Result()> work, std::function<void(std::future<Result>&)> then);

    EventLoop& loop_;
    std::string config_path_;
    Agent agent_;
    std::deque<std::pair<Request, ControlServer::Respond>> queue_;
    Worker worker_;
};

/// With the exit status that the error calls for.
[[nodiscard]] Reply reply_for(const std::exception& error);

}  // namespace cgwarden
