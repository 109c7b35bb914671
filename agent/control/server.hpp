// The control socket: one JSON line in, JSON lines out, then the connection ends.
#pragma once

#include "agent/base/event_loop.hpp"

#include <sys/types.h>

#include <optional>
#include <string>

namespace cgwarden {

inline constexpr std::size_t max_request_bytes = 8192;

class ControlServer {
public:
    /// Sends the answer and ends the connection. Harmless once the caller has gone.
    using Respond = std::function<void(std::string lines)>;
    /// Returns what to do if the caller hangs up before the answer. If that is empty, the answer is sent regardless.
    using Handle = std::function<Task(const std::string& request, const Respond& respond)>;

    /// Throws if the socket cannot be made.
    ControlServer(EventLoop& loop, std::string path, Handle handle);
    ~ControlServer();

    /// Besides this group, only root and the agent's own user are answered.
    void admit_group(std::optional<gid_t> group);

private:
    class Listener;
    std::unique_ptr<Listener> listener_;
};

}  // namespace cgwarden
