#include "agent/app/service.hpp"

#include "agent/app/thawer.hpp"
#include "agent/base/units.hpp"
#include "agent/report/metrics/scrape.hpp"
#include "cgroup/self_defence.hpp"

#include <fmt/format.h>
#include <systemd/sd-daemon.h>

#include <algorithm>
#include <csignal>

namespace cgwarden {
namespace {

constexpr std::int64_t notify_period_ms = 5'000;
constexpr std::int64_t last_flush_ms = 2'000;
constexpr std::int64_t once_flush_ms = 86'400'000;

}  // namespace

Service::Service(const std::string& config_path, bool once)
    : once_(once),
      config_(load_config(config_path)),
      mounts_(cgroup::find_mounts(config_.node.cgroup_root)),
      reporter_(loop_, config_),
      warn_([this](const std::string& message) { reporter_.say_once(message); }),
      warden_(loop_, config_, mounts_, claim_state_dir(), observer()),
      requests_(
          loop_, config_path,
          {config_, warden_, [this] { return reporter_.dropped_records(); }, std::bind_front(&Service::reload, this)}),
      notify_timer_(loop_) {}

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
    if (const auto lifted = changes_->undo_all(Term::run))
        warn_(fmt::format("lifting {} throttle(s), freeze(s) or rank(s) left by an earlier run", lifted));
    changes_->prune();
    return &*changes_;
}

Warden::Observer Service::observer() {
    const auto exited = [this](const Departure& gone) {
        const auto line =
            record_line("exit", warden_.stamp(), *gone.container.profile, gone.container.usage, gone.exit);
        reporter_.report_line(line, LineWriter::Worth::routine);
        if (metrics_) metrics_->invalidate();
    };
    return {std::bind_front(&Service::on_decision, this), std::bind_front(&Reporter::report_action, &reporter_), exited,
            warn_};
}

std::unique_ptr<MetricsEndpoint> Service::listen_for_scrapes(const Config& config) {
    if (!config.output.prometheus) return nullptr;
    return std::make_unique<MetricsEndpoint>(loop_, *config.output.prometheus, [this] {
        return capture_scrape(warden_, config_, reporter_.dropped_records());
    });
}

void Service::open_endpoints() {
    metrics_ = listen_for_scrapes(config_);
    if (!state_dir_) return;
    try {
        control_.emplace(loop_, StateDir::socket_path(config_.node.state_dir),
                         std::bind_front(&Requests::handle, &requests_));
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
        requests_.reload_unasked();
    });
    if (once_) {
        config_.policy.interval_ms = std::min(config_.policy.interval_ms, Warden::quick_interval_ms);
    } else {
        open_endpoints();
    }
    if (warden_.enforces()) cgroup::defend_self(warn_);
    for (const auto& [controller, name] :
         {std::pair{cgroup::Controller::memory, "memory"}, {cgroup::Controller::cpu, "cpu"}}) {
        if (!mounts_.offers(controller))
            warn_(fmt::format("this host has no {} controller, so those figures are null; `cgwarden check` has the fix",
                              name));
    }

    report_start();
    if (state_dir_) warden_.keep_identities_in(state_dir_->identities_path());
    warden_.start(config_.policy.interval_ms);
    if (warden_.snapshot().containers.empty()) {
        reporter_.say(
            "no containers here yet; they are reported as they start. If some are running, `cgwarden check` "
            "says what the agent can see");
    }
    ::sd_notify(0, "READY=1");
    if (std::getenv("NOTIFY_SOCKET") != nullptr) notify_systemd();
    loop_.run();

    ::sd_notify(0, "STOPPING=1");
    warden_.stop();
    if (reporter_.flush(once_ ? once_flush_ms : last_flush_ms) || !once_) return exit_done;
    throw std::runtime_error("the report could not be written");
}

void Service::report_start() {
    reporter_.report_line(record_line("start", warden_.stamp(), warden_.describe_start()), LineWriter::Worth::action);
    for (const Rule& rule : config_.rules.all()) {
        if (!rule.flaw.empty()) warn_(fmt::format("{}: {}", rule.source, rule.flaw));
    }
}

void Service::on_decision(const policy::Plan& plan, bool preempts) {
    if (!thawer_ && !plan.alert.paused.empty() && warden_.enforces() && std::getenv("NOTIFY_SOCKET") == nullptr) {
        thawer_ = start_thawer(state_dir_->ledger_path(), config_.node.cgroup_root);
        if (!thawer_)
            warn_(fmt::format("after a crash, paused jobs would stay frozen until `cgwarden restore` ({})",
                              cgroup::last_error().message()));
    }
    const policy::Node& node = warden_.snapshot().node;
    if (metrics_) metrics_->invalidate();
    // Such a log is one for `replay`, which needs every step, also a sample that comes hard on a late one.
    const bool logs_every_step = config_.output.interval_ms <= config_.policy.interval_ms;
    const auto least_gap_ms = logs_every_step ? 0 : config_.output.interval_ms - config_.policy.interval_ms / 2;
    bool due = policy::is_sample(node.trigger) && (!reported_ms_ || node.monotonic_ms - *reported_ms_ >= least_gap_ms);
    if (once_) {
        due = due && !warden_.awaits_names(started_ms_);
        if (due) loop_.stop();
    }
    if (due) reported_ms_ = node.monotonic_ms;
    if (due || preempts || (node.trigger == policy::Trigger::admission && logs_every_step)) {
        Report report = warden_.report();
        report.demands = plan.demands;
        reporter_.report_snapshot(std::move(report));
    }
    for (const policy::Ruling& ruling : plan.rulings)
        reporter_.report_line(admission_record(ruling, warden_.stamp()), LineWriter::Worth::routine);
}

void Service::reload(std::future<Config>& loaded, const std::function<void(const Reply&)>& done) try {
    // First and by itself, so that a bad config cannot break log rotation.
    if (config_.output.file) reporter_.reopen(config_.output);
    const auto next = std::make_shared<Config>(loaded.get());
    if (std::tie(next->node.cgroup_root, next->node.proc_root, next->node.state_dir, next->runtimes) !=
        std::tie(config_.node.cgroup_root, config_.node.proc_root, config_.node.state_dir, config_.runtimes)) {
        throw InputError("cgroup_root, proc_root, state_dir and [runtimes] change only with a restart");
    }
    require_ability_to_enforce(*next);
    if (next->mode == Mode::enforce && !changes_)
        throw std::runtime_error("mode = \"enforce\" needs a usable state_dir and ledger, and a restart");

    // Whatever can fail comes before anything is replaced.
    auto endpoint = next->output.prometheus == config_.output.prometheus ? metrics_ : listen_for_scrapes(*next);
    if (next->output.file != config_.output.file) reporter_.reopen(next->output);
    if (control_) control_->admit_group(next->admission_group);
    requests_.discard(std::exchange(metrics_, std::move(endpoint)));
    const auto replace_config = [this, next] {
        std::swap(config_, *next);
        if (warden_.enforces() && next->mode != Mode::enforce) cgroup::defend_self(warn_);
        requests_.discard(std::make_shared<Config>(std::move(*next)));
        report_start();
        reported_ms_.reset();
    };
    warden_.reconfigure(replace_config, [this, done] {
        done({exit_done, fmt::format("reloaded; the mode is {}", name_of(config_.mode))});
    });
} catch (const std::exception& error) {
    Reply reply = reply_for(error);
    reporter_.say(reply.message.insert(0, "the reload failed, and the old config stays: "));
    done(reply);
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
