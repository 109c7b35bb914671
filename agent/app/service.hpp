// The agent as a process: the warden, with its outputs, its control socket, signals and systemd around it.
#pragma once

#include "agent/control/requests.hpp"
#include "agent/enforce/state_dir.hpp"
#include "agent/report/metrics/endpoint.hpp"
#include "agent/report/reporter.hpp"

namespace cgwarden {

class Service {
public:
    /// An empty path means the default file, if there is one. Throws if the agent cannot start.
    Service(const std::string& config_path, bool once);

    /// Until a signal, or the first report with `once`. Returns the exit status.
    int run();

private:
    Changes* claim_state_dir();
    void require_ability_to_enforce(const Config& config) const;
    Warden::Observer observer();
    void open_endpoints();
    [[nodiscard]] std::unique_ptr<MetricsEndpoint> listen_for_scrapes(const Config& config);
    void report_start();
    void on_decision(const policy::Plan& plan, bool preempts);
    void reload(std::future<Config>& loaded, const std::function<void(const Reply&)>& done);
    void notify_systemd();

    bool once_;
    Config config_;
    cgroup::Mounts mounts_;
    EventLoop loop_;
    Reporter reporter_;
    Warn warn_;
    std::optional<StateDir> state_dir_;
    std::optional<Changes> changes_;
    Warden warden_;
    Requests requests_;
    std::optional<ControlServer> control_;
    std::shared_ptr<MetricsEndpoint> metrics_;
    Timer notify_timer_;
    cgroup::Fd thawer_;
    Worker notifier_;
    std::int64_t started_ms_ = monotonic_ms();
    policy::Count reported_ms_;
};

}  // namespace cgwarden
