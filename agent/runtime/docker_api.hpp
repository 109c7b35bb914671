// A client for one Docker Engine API socket: Docker's own, or Podman's.
#pragma once

#include "agent/base/event_loop.hpp"
#include "agent/runtime/identity.hpp"

#include <sys/types.h>

namespace cgwarden {

/// Only ever reads. Nothing here blocks, and every call has a deadline. Must outlive the running of the loop.
class DockerApi {
public:
    /// `changed` gets the events that name a container, and one that names none if events were missed.
    DockerApi(EventLoop& loop, std::string socket, std::optional<uid_t> owner,
              std::function<void(const EngineEvent&)> changed);
    ~DockerApi();

    void inspect(std::string id, std::function<void(Answer)> done);

    /// Events are followed only while they are wanted, since connecting would start a socket-activated daemon.
    void want_events(bool wanted);

private:
    class Client;
    std::unique_ptr<Client> client_;
};

}  // namespace cgwarden
