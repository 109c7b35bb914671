#include "agent/app/agent_client.hpp"

#include "agent/control/answers.hpp"
#include "agent/control/client.hpp"

namespace cgwarden {

/// A warden with no means of changing anything, whose loop runs only until its next sample.
class AgentClient::Standalone {
public:
    explicit Standalone(Config config)
        : config_(std::move(config)),
          mounts_(cgroup::find_mounts(config_.node.cgroup_root)),
          warden_(loop_, config_, mounts_, nullptr, observer()) {
        config_.mode = Mode::observe;
        config_.output.prometheus.reset();
        config_.policy.interval_ms = std::min(config_.policy.interval_ms, longest_interval_ms);
        warden_.start(std::min(config_.policy.interval_ms, Warden::quick_interval_ms));
    }

    std::string answer(const Request& request) {
        asked_ms_ = monotonic_ms();
        if (asked_ms_ - sampled_ms_ >= config_.policy.interval_ms) loop_.run();
        return prepare_answer(request, warden_, config_, 0)();
    }

private:
    static constexpr std::int64_t longest_interval_ms = 1'000;

    Warden::Observer observer() {
        return {.decided = [this](const policy::Plan&, bool) {
            if (warden_.snapshot().node.trigger == policy::Trigger::watch || warden_.awaits_names(asked_ms_)) return;
            sampled_ms_ = monotonic_ms();
            loop_.stop();
        }};
    }

    Config config_;
    cgroup::Mounts mounts_;
    EventLoop loop_;
    Warden warden_;
    std::int64_t asked_ms_ = 0;
    std::int64_t sampled_ms_ = 0;
};

AgentClient::AgentClient(Config config) : config_(std::move(config)) {}
AgentClient::~AgentClient() = default;

std::string AgentClient::records_for(const Request& request) {
    Response response;
    try {
        response = call_agent(config_.node.state_dir, request);
        standalone_.reset();
        why_standalone_.clear();
    } catch (const NoAgent& error) {
        why_standalone_ = error.what();
        if (!standalone_) standalone_ = std::make_unique<Standalone>(config_);
        response = split_response(standalone_->answer(request));
    }
    if (response.reply.status == exit_bad_input) throw InputError(response.reply.message);
    if (response.reply.status != exit_done) throw std::runtime_error(response.reply.message);
    return std::move(response.records);
}

}  // namespace cgwarden
