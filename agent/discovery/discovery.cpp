#include "agent/discovery/discovery.hpp"

#include "cgroup/members.hpp"

#include <algorithm>

namespace cgwarden {
namespace {

using Kind = Discovery::Event::Kind;

/// After a batch of events the next ones wait this long, so that a storm of them costs few wake-ups.
constexpr std::int64_t listening_pause_ms = 50;
constexpr std::size_t most_expected = 64;

std::optional<std::vector<pid_t>> members_of(const ContainerCgroup& container) {
    std::vector<pid_t> all;
    for (const cgroup::Address& group : container.reader.groups()) {
        const auto pids = cgroup::list_members(group);
        if (!pids) return {};
        all.insert(all.end(), pids->begin(), pids->end());
    }
    std::sort(all.begin(), all.end());
    return all;
}

bool has_used_cpu(ContainerCgroup& container) {
    const auto before_ns = std::exchange(container.cpu_time_ns, container.reader.read_cpu_time_ns());
    return !container.cpu_time_ns || container.cpu_time_ns != before_ns;
}

bool has_outgrown_pause(ContainerCgroup& container) {
    cgroup::Reader& reader = container.reader;
    return has_used_cpu(container) &&
           !is_mere_pause(
               reader.read_memory_stat(reader.read_memory_usage_bytes(), container.facts.limits).unreclaimable_bytes);
}

}  // namespace

Discovery::Discovery(Context& context)
    : context_(context),
      tree_(
          context.mounts, [&](const auto& path) { return match_cgroup(context.config.rules, path).role; },
          context.warn),
      directory_(context.loop, context.config.runtimes, std::bind_front(&Discovery::take_answer, this),
                 std::bind_front(&Discovery::take_visit, this), context.warn) {}

void Discovery::take_visit(policy::Instance instance) {
    visited_.push_back(instance);
    wake_();
}

void Discovery::take_answer(policy::Instance instance, const Answer& answer) {
    answers_.emplace_back(instance, answer);
    wake_();
}

void Discovery::listen(Task wake) {
    wake_ = std::move(wake);
    if (tree_.descriptor() < 0) return;
    tree_readable_.emplace(context_.loop, tree_.descriptor());
    await_tree();
}

void Discovery::await_tree() {
    tree_readable_->once([this] {
        wake_();
        listening_pause_.after_ms(listening_pause_ms, [this] { await_tree(); });
    });
}

void Discovery::begin_rescan(bool rules_changed) {
    if (!rules_changed && !tree_.is_blind() && context_.clock.now_ms() < rescan_due_ms_) return;
    rescan_due_ms_ = context_.clock.now_ms() + 3 * staleness_limit_ms;
    tree_.begin_rescan();
}

Discovery::Events Discovery::catch_up() {
    Events events;
    for (auto& [instance, answer] : std::exchange(answers_, {})) {
        const auto found = by_instance_.find(instance);
        if (found == by_instance_.end()) continue;
        found->second->facts.answer = std::move(answer);
        events.push_back({Kind::identified, found->second});
    }
    for (const auto instance : std::exchange(visited_, {})) {
        if (const auto found = by_instance_.find(instance); found != by_instance_.end())
            events.push_back({Kind::visited, found->second});
    }
    std::ranges::move(interpret(tree_.drain()), std::back_inserter(events));
    std::erase_if(expected_, [&](const auto& entry) {
        const auto& [cgroup, until_ms] = entry;
        return !empty_.contains(cgroup) || context_.clock.now_ms() >= until_ms ||
               (has_used_cpu(*cgroup) && start_if_populated(cgroup, events));
    });
    if (!expected_.empty()) poll_timer_.after_ms(listening_pause_ms, [this] { wake_(); });
    return events;
}

Discovery::Events Discovery::interpret(const std::vector<cgroup::TreeEvent>& tree_events) {
    using TreeKind = cgroup::TreeEvent::Kind;
    Events events;
    // A runtime writes a dozen files in a row, and one reading does for them all.
    std::map<std::pair<std::string_view, ino_t>, bool> members_moved;
    for (const auto& [kind, path, inode] : tree_events) {
        if (kind == TreeKind::branch) {
            if (events.empty() || events.back().kind != Kind::branch || events.back().path != path)
                events.push_back({Kind::branch, nullptr, path});
            continue;
        }
        if (kind == TreeKind::appeared) {
            const cgroup::Match match = match_cgroup(context_.config.rules, path);
            const Cgroup added(
                new ContainerCgroup{{{&context_.mounts, path, inode}, match, context_.host, context_.budget},
                                    {.cgroup = path, .match = match, .version = context_.mounts.version}});
            by_path_.emplace(added->facts.cgroup, added);
            empty_.insert(added);
        } else if (kind == TreeKind::vanished) {
            const Cgroup removed = by_path_.extract(path).mapped();
            removed->is_removed = true;
            if (empty_.erase(removed) > 0) continue;
            // Whoever takes its place in this very batch gets its id, and what was known of it.
            ids_.erase(removed->facts.id);
            directory_.forget(removed->instance);
            events.push_back({Kind::gone, removed});
        }
        members_moved[{path, inode}] |= kind != TreeKind::settings;
    }

    for (const auto& [key, moved] : members_moved) {
        const auto found = by_path_.find(key.first);
        if (found == by_path_.end() || found->second->reader.address().inode != key.second) continue;
        const Cgroup& cgroup = found->second;
        if (!cgroup->watched || cgroup::may_have_child(cgroup->facts.match.runtime)) watch(*cgroup);
        if (cgroup->instance != 0) {
            events.push_back(moved ? check_members(cgroup).front() : Event{Kind::changed, cgroup});
        } else if (!cgroup->is_pause && !start_if_populated(cgroup, events) && !tree_.announces_population()) {
            // A process that joins a cgroup further down raises no event here.
            std::erase_if(expected_, [&](const auto& entry) { return entry.first == cgroup; });
            expected_.emplace_back(cgroup, context_.clock.now_ms() + context_.config.policy.interval_ms);
            if (expected_.size() > most_expected) expected_.pop_front();
        }
    }
    return events;
}

Discovery::Events Discovery::check_members(const Cgroup& cgroup) {
    const auto pids = members_of(*cgroup);
    if (!pids) return {{Kind::changed, cgroup}};
    const auto is_member = [&](pid_t pid) { return std::ranges::binary_search(*pids, pid); };
    cgroup->facts.holds_agent = is_member(::getpid());
    if (pids->empty()) return {{Kind::emptied, cgroup}};
    const bool is_replaced = cgroup->signalled_pids && std::ranges::none_of(*cgroup->signalled_pids, is_member);
    return {{is_replaced ? Kind::gone : Kind::changed, cgroup}};
}

bool Discovery::start_if_populated(const Cgroup& cgroup, Events& events) {
    const auto pids = members_of(*cgroup).value_or(std::vector<pid_t>{});
    // Processes of another PID namespace are not listed, yet they count.
    if (pids.empty() && cgroup->reader.read_populated() != true) return false;

    Facts& facts = cgroup->facts;
    // Ids are unique in the records, even where two cgroups claim the same one.
    facts.id = ids_.contains(facts.match.id) ? facts.cgroup : facts.match.id;
    ids_.insert(facts.id);
    facts.holds_agent = std::ranges::binary_search(pids, ::getpid());
    facts.first_pid = pids.empty() ? policy::Count{} : pids.front();
    facts.process_started_unix_ms = context_.host.started_unix_ms(pids);
    facts.host_memory_bytes = context_.host.memory().total_bytes;
    facts.can_get_weight =
        systemd_can_weigh_ && cgroup::is_plain(facts.match.runtime) && cgroup::system_unit_of(facts.cgroup);
    cgroup->instance = ++last_instance_;
    facts.answer = directory_.follow(cgroup->instance, facts.match);
    by_instance_[cgroup->instance] = cgroup;
    events.push_back({Kind::arrived, cgroup});
    empty_.erase(cgroup);
    return true;
}

Discovery::Events Discovery::poll() {
    directory_.retry_due_lookups(monotonic_ms());
    Events events;
    const auto now_ms = context_.clock.now_ms();
    for (const Cgroup& cgroup : std::vector(empty_.begin(), empty_.end())) {
        if (cgroup->is_pause && !has_outgrown_pause(*cgroup)) continue;
        const bool due = std::exchange(cgroup->is_pause, false) || now_ms >= cgroup->poll_due_ms;
        if (due) cgroup->poll_due_ms = now_ms + staleness_limit_ms - context_.config.policy.interval_ms;
        const bool announces_itself = tree_.announces_population() && cgroup->watched;
        if ((!announces_itself && has_used_cpu(*cgroup)) || due) start_if_populated(cgroup, events);
    }
    return events;
}

Discovery::Events Discovery::retire(const Cgroup& cgroup) {
    directory_.forget(cgroup->instance);
    by_instance_.erase(std::exchange(cgroup->instance, 0));
    const bool was_signalled = std::exchange(cgroup->signalled_pids, {}).has_value();
    cgroup->reader.close_files();
    Events events;
    if (cgroup->is_removed) return events;
    ids_.erase(cgroup->facts.id);
    empty_.insert(cgroup);
    if (was_signalled && !cgroup->is_pause) start_if_populated(cgroup, events);
    return events;
}

}  // namespace cgwarden
