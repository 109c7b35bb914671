// Serves /metrics and /healthz from a thread of its own, so that no client can delay the loop.
#pragma once

#include "agent/base/event_loop.hpp"
#include "agent/config/config.hpp"

namespace cgwarden {

struct Scrape;

class MetricsEndpoint {
public:
    /// `capture` is called on the loop. Throws if the address cannot be listened on.
    MetricsEndpoint(EventLoop& loop, const Endpoint& address, std::function<Scrape()> capture);
    ~MetricsEndpoint();

    /// Until this is called, scrapes share one formatted body.
    void invalidate();

private:
    class Server;
    std::unique_ptr<Server> server_;
};

}  // namespace cgwarden
