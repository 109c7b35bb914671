#include "agent/loop/service.hpp"

#include "agent/loop/self_defence.hpp"
#include "agent/metrics/scrape.hpp"
#include "agent/text/units.hpp"

#include <fmt/core.h>
#include <systemd/sd-daemon.h>

#include <algorithm>
#include <csignal>

namespace cgwarden {
namespace {

constexpr std::int64_t reload_pause_ms = 20;
constexpr std::int64_t notify_period_ms = 5'000;
constexpr std::int64_t last_flush_ms = 2'000;
constexpr std::int64_t once_flush_ms = 86'400'000;

}  // namespace

Service::Service(std::string config_path, bool once)
    : config_path_(std::move(config_path)),
      once_(once),
      config_(load_config(config_path_)),
      mounts_(cgroup::find_mounts(config_.node.cgroup_root)),
      reporter_(loop_, config_),
      warn_([this](const std::string& message) { reporter_.say_once(message); }),
      warden_(loop_, config_, mounts_, claim_state_dir(), observer()),
      notify_timer_(loop_),
      reload_timer_(loop_) {}

void Service::require_ability_to_enforce(const Config& config) const {
    require_real_tree(config, mounts_.real);
    if (config.mode == Mode::enforce && ::access(mounts_.tree.c_str(), W_OK) != 0) {
        throw std::system_error(cgroup::last_error(),
                                fmt::format("mode = \"enforce\" needs root and a writable {}", mounts_.tree));
    }
}

Changes* Service::claim_state_dir() {
    require_ability_to_enforce(config_);
    if (once_ && config_.mode == Mode::observe) return nullptr;
    try {
        state_dir_.emplace(config_.node.state_dir);
        if (mounts_.real) changes_.emplace(&loop_, mounts_, state_dir_->ledger_path(), warn_);
    } catch (const StateDirBusy& busy) {
        if (!once_) throw;
        warn_(fmt::format("{}, so this run only observes", busy.what()));
        config_.mode = Mode::observe;
    } catch (const std::exception& error) {
        if (config_.mode == Mode::enforce) throw;
        warn_(fmt::format("{}; monitoring goes on{}", error.what(),
                          state_dir_ ? "" : ", but status, explain and admit cannot reach this agent"));
    }
    if (!changes_) return nullptr;
    if (const auto lifted = changes_->undo_all(Changes::Scope::holds))
        warn_(fmt::format("lifting {} throttle(s) or freeze(s) left by an earlier run", lifted));
    changes_->prune();
    return &*changes_;
}

Warden::Observer Service::observer() {
    return {
        .decided = [this](bool preempts) { on_decision(preempts); },
        .acted =
            [this](const ActionRecord& record) {
                reporter_.report_action(record);
                casebook_.note_action(record, warden_.inventory().find(record.action.instance) != nullptr);
            },
        .exited =
            [this](const policy::Container& container, const Tracked& tracked, const Exit& exit) {
                reporter_.report_exit(record_line("exit", warden_.stamp(), *container.profile, container.usage, exit));
                casebook_.note_exit({warden_.stamp(), container, tracked.facts, exit, {}});
                if (metrics_) metrics_->invalidate();
            },
        .warn = warn_};
}

void Service::open_endpoints() {
    if (config_.output.prometheus)
        metrics_ = std::make_unique<MetricsEndpoint>(loop_, *config_.output.prometheus, [this] { return capture(); });
    if (!state_dir_) return;
    try {
        control_.emplace(loop_, StateDir::socket_path(config_.node.state_dir),
                         [this](const auto& line, const auto& respond) { return handle(line, respond); });
        control_->admit_group(config_.admission_group);
    } catch (const std::exception& error) {
        warn_(fmt::format(
            "the control socket in {} is not usable ({}), so status, explain and admit may not reach this agent",
            config_.node.state_dir, error.what()));
    }
}

int Service::run() {
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);
    loop_.on_signals({SIGTERM, SIGINT, SIGHUP}, [this](int signal) {
        if (signal != SIGHUP) return loop_.stop();
        if (std::exchange(reload_is_due_, true)) return;
        reload_timer_.after_ms(reload_pause_ms, [this] {
            reload_is_due_ = false;
            handle(format_request({Command::reload}), [](const std::string&) {});
        });
    });
    if (once_) {
        config_.policy.interval_ms = std::min(config_.policy.interval_ms, Warden::quick_interval_ms);
    } else {
        open_endpoints();
    }
    if (warden_.enforces()) defend_self(warn_);
    for (const auto& [controller, name] :
         {std::pair{cgroup::Controller::memory, "memory"}, {cgroup::Controller::cpu, "cpu"}}) {
        if (!mounts_.offers(controller))
            warn_(fmt::format("this host has no {} controller, so those figures are null; `cgwarden check` has the fix",
                              name));
    }

    reporter_.report_start(warden_.stamp(), describe_start(config_, mounts_));
    if (state_dir_) warden_.keep_identities_in(state_dir_->identities_path());
    warden_.start(config_.policy.interval_ms);
    if (warden_.snapshot().containers.empty()) {
        reporter_.say(
            "no containers here yet; they are reported as they start. In a checkout, `./dev demo` makes some to try");
    }
    ::sd_notify(0, "READY=1");
    if (std::getenv("NOTIFY_SOCKET") != nullptr) notify_systemd();
    loop_.run();

    ::sd_notify(0, "STOPPING=1");
    warden_.stop();
    if (reporter_.flush(once_ ? once_flush_ms : last_flush_ms) || !once_) return exit_done;
    throw std::runtime_error("the report could not be written");
}

NodeSummary Service::summary() const {
    NodeSummary summary = warden_.summary();
    summary.dropped_records = reporter_.dropped_records();
    return summary;
}

void Service::on_decision(bool preempts) {
    const policy::Snapshot& snapshot = warden_.snapshot();
    const auto now_ms = snapshot.node.monotonic_ms;
    const bool is_sample = snapshot.node.trigger != policy::Trigger::watch;
    if (metrics_) metrics_->invalidate();

    bool due = is_sample &&
               (!reported_ms_ || now_ms - *reported_ms_ >= config_.output.interval_ms - config_.policy.interval_ms / 2);
    if (once_) {
        due = due && !warden_.awaits_names(started_ms_);
        if (due) loop_.stop();
    }
    if (due) reported_ms_ = now_ms;
    if (due || preempts) reporter_.report_snapshot(warden_.stamp(), warden_.inventory(), summary());
}

void Service::reload() {
    // First and by itself, so that a bad config cannot break log rotation.
    if (config_.output.file) reporter_.reopen(config_.output);
    Config next = load_config(config_path_);
    if (std::tie(next.node.cgroup_root, next.node.proc_root, next.node.state_dir, next.runtimes) !=
        std::tie(config_.node.cgroup_root, config_.node.proc_root, config_.node.state_dir, config_.runtimes)) {
        throw InputError("cgroup_root, proc_root, state_dir and [runtimes] change only with a restart");
    }
    require_ability_to_enforce(next);
    if (next.mode == Mode::enforce && !changes_)
        throw std::runtime_error("mode = \"enforce\" needs a usable state_dir and ledger, and a restart");

    // Whatever can fail comes before anything is replaced.
    std::unique_ptr<MetricsEndpoint> moved_endpoint;
    const bool endpoint_moves = next.output.prometheus != config_.output.prometheus;
    if (endpoint_moves && next.output.prometheus)
        moved_endpoint =
            std::make_unique<MetricsEndpoint>(loop_, *next.output.prometheus, [this] { return capture(); });
    if (next.output.file != config_.output.file) reporter_.reopen(next.output);
    if (control_) control_->admit_group(next.admission_group);
    if (endpoint_moves) metrics_ = std::move(moved_endpoint);

    const Mode previous_mode = std::exchange(config_, std::move(next)).mode;
    if (warden_.enforces() && previous_mode != Mode::enforce) defend_self(warn_);
    reporter_.report_start(warden_.stamp(), describe_start(config_, mounts_));
    warden_.reconfigure(previous_mode);
    reported_ms_.reset();
}

Task Service::handle(const std::string& line, const ControlServer::Respond& respond) {
    const auto reply = [respond](const Reply& content) { respond(record_line("reply", content)); };
    Request request;
    try {
        request = parse_request(line);
        if (request.command == Command::admit) {
            return [this, ticket = warden_.desk().ask(request.demand, request.wait_ms, reply)] {
                warden_.desk().withdraw(ticket);
            };
        }
        if (request.command != Command::reload) {
            respond(Answers(config_, mounts_, warden_, casebook_).to(request, reporter_.dropped_records()));
            return {};
        }
        reload();
        reply({exit_done, fmt::format("reloaded; the mode is {}", name_of(config_.mode))});
    } catch (const std::exception& error) {
        std::string message = error.what();
        if (request.command == Command::reload)
            reporter_.say(message = "the reload failed, and the old config stays: " + message);
        reply({dynamic_cast<const InputError*>(&error) != nullptr ? exit_bad_input : exit_failed, message});
    }
    return {};
}

Scrape Service::capture() const {
    const policy::Snapshot& snapshot = warden_.snapshot();
    Scrape scrape{warden_.stamp(),
                  describe_start(config_, mounts_),
                  snapshot.node,
                  summary(),
                  {},
                  policy::queue_statistics(snapshot, config_.policy),
                  casebook_.totals(),
                  warden_.last_sweep_ns(),
                  config_.output.prometheus_labels,
                  config_.node.proc_root};
    scrape.containers.reserve(snapshot.containers.size());
    for (std::size_t slot = 0; slot < snapshot.containers.size(); ++slot) {
        const Tracked& tracked = warden_.inventory().tracked(slot);
        const Meter& meter = tracked.meter;
        scrape.containers.push_back({snapshot.containers[slot], meter.cpu_time_ns(), meter.memory(), meter.throttling(),
                                     tracked.facts.limits, tracked.life->details});
    }
    return scrape;
}

void Service::notify_systemd() {
    // Begun on the loop, so that a stuck loop starves the watchdog. Sent off it, since a busy systemd blocks the
    // sender.
    const NodeSummary now = warden_.summary();
    notifier_.run(
        [text = fmt::format("WATCHDOG=1\nSTATUS={}: {} containers, memory headroom {}, CPU {:.0f}%, streak {}",
                            name_of(config_.mode), now.containers, format_size(now.memory_headroom_bytes),
                            now.cpu_used * 100, now.cpu_streak)] { ::sd_notify(0, text.c_str()); });
    std::uint64_t watchdog_us = 0;
    const bool has_watchdog = ::sd_watchdog_enabled(0, &watchdog_us) > 0;
    notify_timer_.after_ms(
        has_watchdog ? std::min(notify_period_ms, static_cast<std::int64_t>(watchdog_us / 3000)) : notify_period_ms,
        [this] { notify_systemd(); });
}

}  // namespace cgwarden
