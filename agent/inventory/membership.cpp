// The inventory's first half: which containers there are, and who they are.
#include "agent/inventory/inventory.hpp"

#include "agent/loop/descriptors.hpp"
#include "cgroup/knobs.hpp"
#include "cgroup/members.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace cgwarden {
namespace {

/// A pause process needs well under a mebibyte. Under gVisor or Kata, the sandbox holds the whole pod's memory.
bool is_mere_pause(const policy::Usage& usage) { return usage.memory_unreclaimable_bytes < 32 * policy::mebibyte; }

std::optional<std::vector<pid_t>> members_of(const Tracked& tracked) {
    std::vector<pid_t> all;
    for (const cgroup::Address& home : tracked.reader.homes()) {
        const auto pids = cgroup::list_members(home);
        if (!pids) return {};
        all.insert(all.end(), pids->begin(), pids->end());
    }
    std::sort(all.begin(), all.end());
    return all;
}

}  // namespace

Inventory::Inventory(EventLoop& loop, const Config& config, const cgroup::Mounts& mounts, Hooks hooks)
    : config_(config),
      mounts_(mounts),
      hooks_(std::move(hooks)),
      host_(config.node.proc_root),
      budget_{descriptors_to_spare()},
      tree_(
          mounts, [this](const std::string& path) { return match_cgroup(config_.rules, path).role; }, hooks_.warn),
      branches_(mounts, tree_, snapshot_),
      directory_(
          loop, config.runtimes,
          [this](policy::Instance instance, const Answer& answer) { learn_identity(instance, answer); }, hooks_.warn),
      holdings_(loop,
                [this](policy::Instance instance, std::int64_t own_bytes) {
                    Tracked* tracked = find(instance);
                    if (tracked == nullptr) return;
                    tracked->life->inspecting = false;
                    container_of(*tracked).usage.memory_shared_own_bytes = own_bytes;
                }),
      interval_ms_(config.policy.interval_ms) {
    if (!read_host().total_bytes && !config.node.memory_bytes) {
        throw std::runtime_error(fmt::format(
            "cannot read MemTotal from {}/meminfo; fix proc_root, or set [node] memory", config.node.proc_root));
    }
    snapshot_.node.oom_kills = host_.read_oom_kills();
    oom_kills_explained_ = snapshot_.node.oom_kills.value_or(0);
}

Tracked* Inventory::find(policy::Instance instance) const {
    const auto found = by_instance_.find(instance);
    return found == by_instance_.end() ? nullptr : found->second;
}

void Inventory::rebuild() {
    now_ms_ = monotonic_ms();
    rescan_due_ms_ = now_ms_ + staleness_limit_ms;
    for (Tracked* tracked : live_) resolve(*tracked);
    apply(tree_.rescan());
}

void Inventory::catch_up() {
    now_ms_ = monotonic_ms();
    apply(tree_.drain());
}

void Inventory::apply(const std::vector<cgroup::Change>& changes) {
    using Kind = cgroup::Change::Kind;
    // A runtime writes a dozen files in a row, and one reading does for them all.
    std::map<std::pair<std::string_view, ino_t>, bool> members_moved;
    for (const cgroup::Change& change : changes) {
        if (change.kind == Kind::appeared) {
            const auto [entry, added] =
                by_path_.try_emplace(change.path, cgroup::Address{&mounts_, change.path, change.inode},
                                     match_cgroup(config_.rules, change.path), host_, budget_);
            dormant_.insert(&entry->second);
        } else if (change.kind == Kind::vanished) {
            Tracked& tracked = by_path_.at(change.path);
            if (tracked.life) retire(tracked);
            dormant_.erase(&tracked);
            by_path_.erase(change.path);
        }
        members_moved[{change.path, change.inode}] |= change.kind != Kind::settings;
    }
    for (const auto& [key, moved] : members_moved) {
        const auto found = by_path_.find(std::string(key.first));
        if (found == by_path_.end() || found->second.reader.address().inode != key.second) continue;
        Tracked& tracked = found->second;
        const bool with_child = cgroup::may_have_child(tracked.facts.match.runtime);
        if (!tracked.watched || with_child) tracked.watched = tree_.watch_container(tracked.facts.cgroup, with_child);
        if (tracked.life && moved) follow_members(tracked);
        if (tracked.life) {
            read_settings(tracked);
        } else {
            wake(tracked);
            // On v1 a process that joins a child cgroup raises no event here.
            if (!tracked.life && !tracked.is_pause && !mounts_.is_v2()) hooks_.may_fill_unseen();
        }
    }
    retire_finished();
}

void Inventory::follow_members(Tracked& tracked) {
    const auto pids = members_of(tracked);
    if (!pids) return;
    tracked.facts.holds_agent = std::ranges::binary_search(*pids, ::getpid());
    const auto& doomed = tracked.life->doomed;
    const bool replaced =
        policy::is_dying(container_of(tracked).state) && !pids->empty() &&
        std::ranges::none_of(doomed, [&](pid_t pid) { return std::ranges::binary_search(*pids, pid); });
    if (replaced) return retire(tracked);
    if (pids->empty()) measure(tracked, {.everything = true});
    if (pids->empty()) check_presence(tracked);
    if (tracked.life->over) return retire(tracked);
    hooks_.members_changed(container_of(tracked));
}

void Inventory::wake(Tracked& tracked) {
    if (tracked.is_pause) return;
    const auto pids = members_of(tracked).value_or(std::vector<pid_t>{});
    // Processes of another PID namespace are not listed, yet they count.
    if (pids.empty() && tracked.reader.read_populated() != true) return;

    Facts& facts = tracked.facts;
    // Ids are unique in the records, even where two cgroups claim the same one.
    facts.id = ids_.contains(facts.match.id) ? facts.cgroup : facts.match.id;
    ids_.insert(facts.id);
    facts.holds_agent = std::ranges::binary_search(pids, ::getpid());
    facts.process_started_unix_ms = host_.started_unix_ms(pids);
    facts.host_memory_bytes = host_.memory().total_bytes;

    tracked.life.emplace().slot = live_.size();
    if (!pids.empty()) tracked.life->first_pid = pids.front();
    tracked.meter = {};
    tracked.refresh_due_ms = now_ms_ + statistics_flush_ms;
    ++last_instance_;
    dormant_.erase(&tracked);
    live_.push_back(&tracked);
    by_instance_[last_instance_] = &tracked;
    snapshot_.containers.emplace_back().instance = last_instance_;
    branches_.add_container(facts.cgroup);

    facts.answer = directory_.follow(last_instance_, facts.match);
    const auto kept_open = tracked.reader.directories();
    read_settings(tracked);
    measure(tracked, {.everything = true});
    container_of(tracked).usage.oom_kills = tracked.reader.read_oom_kills();
    // One that is known from its first moment gets no answer to say so.
    if (facts.answer.identity && facts.answer.identity->is_sandbox)
        learn_identity(last_instance_, Answer(facts.answer));
}

bool Inventory::has_outgrown_pause(Tracked& tracked) {
    if (!tracked.meter.stirred(tracked.reader)) return false;
    policy::Usage usage;
    tracked.meter.measure(tracked.reader, tracked.facts.limits, {.everything = true}, usage);
    return !is_mere_pause(usage);
}

void Inventory::poll_dormant() {
    std::vector<Tracked*> stirred;
    for (Tracked* tracked : dormant_) {
        if (tracked->is_pause && !has_outgrown_pause(*tracked)) continue;
        const bool due = std::exchange(tracked->is_pause, false) || now_ms_ >= tracked->refresh_due_ms;
        if (due) tracked->refresh_due_ms = now_ms_ + refresh_period_ms();
        const bool announces_itself = mounts_.is_v2() && tracked->watched;
        if ((!announces_itself && tracked->meter.stirred(tracked->reader)) || due) stirred.push_back(tracked);
    }
    for (Tracked* tracked : stirred) wake(*tracked);
}

void Inventory::retire(Tracked& tracked) {
    const auto slot = tracked.life->slot;
    const auto instance = container_of(tracked).instance;
    const bool may_be_sandbox =
        tracked.facts.match.qos != cgroup::Qos::none && tracked.facts.answer.lookup == Lookup::pending;
    if (tracked.life->sampled || !(tracked.is_pause || may_be_sandbox))
        hooks_.exited(container_of(tracked), tracked, who_ended(tracked));

    directory_.forget(instance);
    by_instance_.erase(instance);
    ids_.erase(tracked.facts.id);
    branches_.remove_container(tracked.facts.cgroup);
    std::swap(snapshot_.containers[slot], snapshot_.containers.back());
    std::swap(live_[slot], live_.back());
    live_[slot]->life->slot = slot;
    snapshot_.containers.pop_back();
    live_.pop_back();

    tracked.life.reset();
    tracked.reader.close_files();
    dormant_.insert(&tracked);
}

void Inventory::retire_finished() {
    for (const auto instance : std::exchange(finished_, {})) {
        if (Tracked* tracked = find(instance)) retire(*tracked);
    }
}

void Inventory::learn_identity(policy::Instance instance, const Answer& answer) {
    Tracked& tracked = *by_instance_.at(instance);
    tracked.facts.answer = answer;
    tracked.is_pause = answer.identity && answer.identity->is_sandbox && is_mere_pause(container_of(tracked).usage);
    if (tracked.is_pause) return retire(tracked);
    resolve(tracked);
}

void Inventory::reread_settings(policy::Instance instance) {
    if (Tracked* tracked = find(instance); tracked != nullptr && !tracked->watched) read_settings(*tracked);
}

void Inventory::read_settings(Tracked& tracked) {
    Facts& facts = tracked.facts;
    cgroup::Limits limits = tracked.reader.read_limits();
    policy::Container& container = container_of(tracked);
    // A cgroup that is being removed reads as unlimited, which it never was.
    if (container.profile && limits != facts.limits && !tracked.reader.address().open_in_tree()) return;
    const auto weight_before = hooks_.settings_read(tracked.reader.address());
    const bool unchanged = container.profile && limits == facts.limits && weight_before == facts.kernel_weight_before &&
                           container.profile->holds_agent == facts.holds_agent;
    facts.limits = limits;
    facts.kernel_weight_before = weight_before;
    container.cpu_quota_cores = limits.quota.cores();
    if (!unchanged) resolve(tracked);
}

void Inventory::resolve(Tracked& tracked) {
    Resolved resolved = resolve_profile(tracked.facts, config_.rules);
    if (!resolved.complaints.empty() && !std::exchange(tracked.life->complained, true)) {
        const auto& name = resolved.profile.name.empty() ? resolved.profile.id : resolved.profile.name;
        for (const std::string& complaint : resolved.complaints)
            hooks_.warn(fmt::format("container {}: {}", name, complaint));
    }
    policy::Container& container = container_of(tracked);
    // Not make_shared, whose block would last as long as the weak pointers of cached texts.
    container.profile = std::make_unique<const policy::Profile>(std::move(resolved.profile));
    update_holdings(tracked);
    hooks_.profile_changed(container);
}

void Inventory::note_signalled(policy::Instance instance, const std::vector<pid_t>& pids) {
    if (Tracked* tracked = find(instance))
        tracked->life->doomed.insert(tracked->life->doomed.end(), pids.begin(), pids.end());
}

void Inventory::look_for_successor(policy::Instance instance) {
    const Tracked* victim = find(instance);
    if (victim == nullptr || !policy::is_dying(container_of(*victim).state)) return;
    catch_up();
    if (Tracked* tracked = find(instance); tracked != nullptr && !tracked->watched) follow_members(*tracked);
}

}  // namespace cgwarden
