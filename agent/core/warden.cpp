#include "agent/core/warden.hpp"

#include "policy/levels.hpp"
#include "policy/load.hpp"

#include <algorithm>

namespace cgwarden {

using policy::Trigger;

static policy::Count value_before(const Changes* changes, const cgroup::Address& group, cgroup::Knob knob,
                                  policy::Count value) {
    return changes != nullptr ? changes->value_before(group, knob, value) : policy::Count{};
}

Warden::Warden(EventLoop& loop, const Config& config, const cgroup::Mounts& mounts, Changes* changes, Observer observer)
    : config_(config),
      mounts_(mounts),
      changes_(changes),
      observer_(std::move(observer)),
      engine_(config.policy),
      backlog_(loop),
      sampler_({loop, clock_, config, mounts, observer_.warn}, std::bind_front(value_before, changes)),
      actor_(config, changes, sampler_, engine_, backlog_,
             [this](const ActionRecord& record) {
                 action_log_.note_action(record, sampler_.slot_of(record.action.instance).has_value());
                 observer_.acted(record);
             }),
      callers_(loop, clock_, config.policy, [this] { decide(Trigger::admission); }),
      watch_(loop, clock_, sampler_, [this] { decide(Trigger::watch); }),
      stall_watch_(loop, sampler_, [this] { decide(Trigger::watch); }),
      sample_timer_(loop, clock_, config.policy.interval_ms, std::bind_front(&Warden::sample, this)) {}

void Warden::decide(Trigger trigger) {
    sampler_.look(trigger, watch_.levels(), callers_.demands());
    if (policy::is_sample(trigger)) actor_.check_holds();
    const auto endings_before = engine_.history().endings.size();
    policy::Plan plan = engine_.step(snapshot());
    for (; plan.stale.any(); plan = engine_.step(snapshot())) sampler_.reread(plan.stale);

    auto records = actor_.send_signals(plan.actions);
    follow_news();
    // A replay must also see the step at which a victim stopped being credited.
    const bool preempts =
        engine_.history().endings.size() < endings_before || std::ranges::any_of(plan.actions, [&](const auto& one) {
            return !policy::is_ranking(one.verb) || !policy::is_sample(trigger);
        });
    if (trigger != Trigger::watch || preempts) {
        ++seq_;
        observer_.decided(plan, preempts);
    }
    actor_.finish(std::move(records), stamp());
    if (trigger != Trigger::watch) callers_.answer(plan.rulings);

    headroom_bytes_ = policy::least_headroom_bytes(plan.load);
    watch_.aim(plan.alert);
    sampler_.heed(plan.alert);
    if (const auto& users = plan.alert.disk_users) {
        stall_watch_.aim(*users);
        actor_.count_traffic_of(*users);
    }
    if (!plan.alert.wants_survey || std::exchange(survey_is_queued_, true)) return;
    sweep([this] { sampler_.begin_survey(false); },
          [this] {
              survey_is_queued_ = false;
              decide(Trigger::watch);
          });
}

void Warden::sample(std::int64_t interval_ms, bool after_gap) {
    after_gap_ = after_gap_ || after_gap;
    if (std::exchange(sample_is_queued_, true)) return;
    sweep([=, this] { sampler_.begin_sample(interval_ms, headroom_bytes_); },
          [this, began_ns = clock_.now_ns()] {
              sample_is_queued_ = false;
              last_sweep_ns_ = clock_.now_ns() - began_ns;
              decide(std::exchange(after_gap_, false) ? Trigger::resume : Trigger::sample);
          });
}

void Warden::sweep(Task begin, Task conclude) {
    backlog_.add([this, begin = std::move(begin), conclude = std::move(conclude)] {
        if (!sampler_.is_sweeping()) begin();
        const bool is_done = sampler_.sweep_some(watch_.wake_ns());
        follow_news();
        if (is_done) conclude();
        return is_done;
    });
}

void Warden::follow_news() {
    const News news = sampler_.take_news();
    actor_.follow(news);
    for (const Departure& gone : news.departed) {
        action_log_.note_exit({gone, stamp(), engine_.history().state_of(gone.container.instance)});
        observer_.exited(gone);
    }
    // A sweep ends in a step anyway.
    if (sampler_.is_sweeping() || (news.changed.empty() && news.departed.empty() && !news.pools_changed)) return;
    if (!engine_.history().bookings.demands.empty()) callers_.review_soon();
    const auto is_worth_a_look = [&](policy::Instance instance) {
        const auto slot = sampler_.slot_of(instance);
        return slot && policy::is_worth_a_look(snapshot().containers[*slot], watch_.levels(), headroom_bytes_);
    };
    const bool may_resume = !engine_.history().pauses.empty() && (news.has_visitors || !news.departed.empty());
    if (may_look() && (news.pools_changed || may_resume || std::ranges::any_of(news.changed, is_worth_a_look)))
        watch_.look_soon();
}

void Warden::start(std::int64_t first_interval_ms) {
    engine_.configure(config_.policy);
    sampler_.start();
    engine_.begin(snapshot());
    follow_news();
    sampler_.discovery().listen([this] {
        sampler_.catch_up();
        follow_news();
    });
    sample_timer_.sample_within_ms(first_interval_ms);
}

void Warden::reconfigure(Task replace_config, Task done) {
    const auto begin = [this, replace_config = std::move(replace_config)] {
        const Mode previous_mode = config_.mode;
        replace_config();
        engine_.configure(config_.policy);
        if (config_.mode != previous_mode) {
            engine_.forget_actions();
            for (const policy::Container& container : snapshot().containers)
                sampler_.note_signalled(container.instance, nullptr);
            if (previous_mode == Mode::enforce) changes_->undo_all(Term::lasting);
        }
        sample_timer_.sample_within_ms(config_.policy.interval_ms);
        sampler_.begin_survey(true);
    };
    sweep(begin, [this, done = std::move(done)] {
        decide(engine_.history().bookings.demands.empty() ? Trigger::watch : Trigger::admission);
        done();
    });
}

Start Warden::describe_start() const {
    Start start{CGWARDEN_VERSION, record_format, config_.mode, static_cast<std::int64_t>(mounts_.version)};
    start.interval_ms = config_.policy.interval_ms;
    start.memory_threshold = config_.policy.preemption.memory;
    start.cpu_threshold = config_.policy.preemption.cpu;
    start.max_cpu_overruns = config_.policy.max_cpu_overruns;
    return start;
}

Report Warden::report(std::int64_t dropped_records) const {
    return {{snapshot(), engine_, engine_.history().bookings.demands}, stamp(), describe_start(), dropped_records};
}

bool Warden::awaits_names(std::int64_t since_ms) const {
    constexpr std::int64_t patience_ms = 2'500;
    return clock_.now_ms() - since_ms < patience_ms &&
           std::ranges::any_of(snapshot().containers, [](const policy::Container& container) {
               return container.profile->certainty == policy::Certainty::pending;
           });
}

}  // namespace cgwarden
