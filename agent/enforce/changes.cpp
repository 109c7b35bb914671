#include "agent/enforce/changes.hpp"

#include "agent/records/message.hpp"
#include "cgroup/members.hpp"
#include "cgroup/oom_scores.hpp"
#include "cgroup/paging.hpp"

#include <algorithm>

namespace cgwarden {
namespace {

using cgroup::Knob;
using cgroup::Setting;

/// Not the lowest, at which a job could sit on a lock of the filesystem's for long.
constexpr std::int64_t yielding_io_weight = 10;

void report(const Done& done, const std::string& error) {
    if (done) done(error);
}

std::string write_directly(const cgroup::Address& group, Setting setting, std::int64_t value) {
    const auto error = cgroup::write_knob(group, setting, value);
    return error && group.open_in_tree() ? error.message() : std::string();
}

/// A scope's properties end with it. A service keeps them, and would start its next life with ours.
bool outlives_cgroup(const std::string& path) {
    const auto unit = cgroup::system_unit_of(path);
    return unit && !unit->ends_with(".scope");
}

}  // namespace

Changes::Changes(EventLoop* loop, const cgroup::Mounts& mounts, const std::string& ledger_path, Warn warn)
    : loop_(loop),
      mounts_(mounts),
      warn_(std::move(warn)),
      ledger_(ledger_path, warn_),
      under_systemd_(cgroup::Systemd::manages(mounts)) {}

void Changes::set_weight(const cgroup::Address& group, std::int64_t weight, const Done& done) {
    change(group, Knob::weight, cgroup::to_kernel_weight(weight, mounts_.version), done);
}

bool Changes::is_unclaimed(const cgroup::Address& group, Knob knob, std::int64_t usual) const {
    const auto current = cgroup::read_knob(group, knob);
    return current.value_or(usual) == usual || value_before(group, knob, current);
}

void Changes::yield_cpu(const cgroup::Address& group, Knob weight, const Done& done) {
    if (weight == Knob::branch_weight && !is_unclaimed(group, weight, cgroup::default_kernel_weight(mounts_.version)))
        return report(done, "somebody else has set its weight");
    if (cgroup::can_be_idle(group)) return change(group, weight, cgroup::idle_weight, done);
    // This may be what switches the controller on.
    change(group, weight, cgroup::to_kernel_weight(1, mounts_.version), [=, this](const std::string& error) {
        if (!error.empty() || !has_changed(group, weight) || in_flight_.contains({group.inode, weight}) ||
            !cgroup::can_be_idle(group) || !is_unclaimed(group, weight, -1))
            return report(done, error);
        change(group, weight, cgroup::idle_weight, done);
    });
}

void Changes::yield_disks(const cgroup::Address& group, Knob weight) {
    if (has_io_controller_ && !has_changed(group, weight) && is_unclaimed(group, weight, cgroup::default_io_weight))
        change(group, weight, yielding_io_weight, {});
}

void Changes::protect(const cgroup::Address& group, std::int64_t bytes, const Done& done) {
    if (bytes == 0) return undo(group, Knob::memory_low, done);
    if (!is_unclaimed(group, Knob::memory_low, 0)) return report(done, "somebody else has set its memory.low");
    change(group, Knob::memory_low, bytes, done);
}

void Changes::limit_disk(const cgroup::Address& group, Setting limit, cgroup::Count bytes_per_s, const Done& done) {
    bytes_per_s ? change(group, limit, *bytes_per_s, done) : undo(group, limit, done);
}

void Changes::set_exit_weight(const cgroup::Address& group, std::int64_t weight) {
    // Not through systemd, which would hand the weight on to the unit's next life.
    change(group, Knob::weight, cgroup::to_kernel_weight(weight, mounts_.version), {}, Route::direct);
}

void Changes::release_memory(const cgroup::Address& group) {
    workers_->reaper.run([group] { cgroup::release_memory_of_dying(group); });
}

void Changes::trim(const cgroup::Address& group, std::int64_t bytes, const Done& done) {
    if (loop_ == nullptr || !trimming_.insert(group.inode).second) return report(done, "its last trim has not ended");
    workers_->trimmer.run([=, this, loop = loop_] {
        loop->post([=, this, error = cgroup::drop_cache(group, bytes)] {
            trimming_.erase(group.inode);
            report(done, error ? error.message() : "");
        });
    });
}

void Changes::page_out(const cgroup::Address& group, std::int64_t bytes, const Done& done) {
    if (loop_ == nullptr || !has_changed(group, Knob::freeze)) return report(done, "it is not paused");
    workers_->pager.run([=, loop = loop_] {
        loop->post([=, error = cgroup::page_out(group, bytes)] { report(done, error ? error.message() : ""); });
    });
}

void Changes::tell_unit(const cgroup::Address& group, const std::string& message) {
    const auto unit = under_systemd_ ? cgroup::enclosing_unit_of(group.path) : std::nullopt;
    if (!unit) return;
    std::string line = message_record(message);
    line.pop_back();
    workers_->systemd.run([unit, line = std::move(line)] { cgroup::Systemd::tell_unit(*unit, line); });
}

void Changes::raise_oom_score(const cgroup::Address& group) {
    constexpr auto highest = cgroup::highest_oom_score;
    const LedgerEntry* entry = ledger_.find(group.inode, Knob::oom_score);
    const auto before = entry != nullptr ? entry->before : cgroup::read_usual_oom_score(group).value_or(highest);
    if (before == highest ||
        (entry == nullptr && !note({group.path, group.inode, Knob::oom_score, before, highest, highest}, {})))
        return;
    write(group, Knob::oom_score, before, highest, [this](const std::string& error) {
        if (!error.empty()) warn_("cannot make opportunistic processes the OOM killer's first choice: " + error);
    });
}

void Changes::switch_accounting_on(const cgroup::Address& group) {
    if (!is_unit(group)) return;
    for (const Knob knob : {Knob::memory_accounting, Knob::cpu_accounting, Knob::io_accounting}) {
        if (knob == Knob::io_accounting && (!has_io_controller_ || has_changed(group, Knob::io_weight))) continue;
        if (has_changed(group, knob) || cgroup::read_knob(group, knob)) continue;
        change(group, knob, 1, [this, group](const std::string& error) {
            if (!error.empty() && group.open_in_tree())
                warn_("cannot have systemd count a unit's use (" + error +
                      "); set MemoryAccounting=, CPUAccounting= and IOAccounting= to yes in " + group.path);
        });
    }
}

void Changes::throttle(const cgroup::Address& group, double cores, const Done& done) {
    const auto period_us = cgroup::read_quota(group.open(cgroup::Controller::cpu), mounts_.version).period_us;
    change(group, Knob::quota, cgroup::quota_us_for(cores, period_us), done);
}

void Changes::freeze(const cgroup::Address& group, const Done& done) {
    const auto members = cgroup::list_members(group);
    if (!members || std::ranges::binary_search(*members, ::getpid()))
        return report(done, "the agent itself may be in this cgroup");
    give_up_shared_freeze(group);
    thawing_.erase(group.inode);
    change(group, Knob::freeze, 1, [&](const std::string& error) {
        if (error.empty()) freeze_watch_.begin(group);
        report(done, error);
    });
}

void Changes::thaw(const cgroup::Address& group, const Done& done) {
    if (!is_unit(group) || !has_changed(group, Knob::freeze)) return undo(group, Knob::freeze, done);
    thawing_.insert(group.inode);
    const auto conclude = [=, this](bool is_shared) {
        // It may have been frozen anew in the meantime.
        if (thawing_.erase(group.inode) == 0) return report(done, "");
        if (is_shared) ledger_.drop(group.inode, Knob::freeze);
        undo(group, Knob::freeze, done);
    };
    const auto ask = [this, unit = *cgroup::system_unit_of(group.path)] { return thawer_systemd_.has_frozen(unit); };
    if (loop_ == nullptr) return conclude(ask());
    workers_->thawer.run([=, loop = loop_] { loop->post([=, is_shared = ask()] { conclude(is_shared); }); });
}

void Changes::give_up_shared_freeze(const cgroup::Address& group) {
    if (!freeze_watch_.was_written(group)) return;
    freeze_watch_.end(group);
    ledger_.drop(group.inode, Knob::freeze);
}

bool Changes::is_ours(const LedgerEntry& entry, cgroup::Count value) const {
    return entry.owns(value) || in_flight_.contains({entry.inode, entry.setting});
}

bool Changes::note(const LedgerEntry& entry, const Done& done) {
    const auto error = ledger_.put(entry);
    if (error) {
        warn_("cannot write the ledger (" + error.message() + "), so no weight, throttle or freeze is applied");
        report(done, "cannot write the ledger: " + error.message());
    }
    return !error;
}

void Changes::change(const cgroup::Address& group, Setting setting, std::int64_t value, const Done& done, Route route) {
    auto current = cgroup::read_knob(group, setting);
    if (!current && is_unit(group) && group.open_in_tree())
        current = cgroup::value_while_off(setting.knob, mounts_.version);
    if (!current)
        return report(done, group.open_in_tree() ? "its cgroup lacks the controller for this" : "it has gone");

    const auto before = value_before(group, setting, current);
    if (const auto combine = rule_for(setting.knob).combine) value = combine(value, before.value_or(*current));
    if (!note({group.path, group.inode, setting, before.value_or(*current), value, before ? *current : value}, done))
        return;
    const Done conclude = [=, this](const std::string& error) {
        // A change that was refused must not pass for one that somebody has overwritten.
        if (!error.empty() && !in_flight_.contains({group.inode, setting})) {
            if (before) ledger_.put({group.path, group.inode, setting, *before, *current, *current});
            if (!before) ledger_.drop(group.inode, setting);
        }
        report(done, error);
    };
    if (route == Route::direct) return conclude(write_directly(group, setting, value));
    write(group, setting, before && before != current ? current : cgroup::Count{}, value, conclude);
}

Changes::Written Changes::write_unit(const cgroup::Address& group, Knob knob, cgroup::Count replaced,
                                     std::int64_t value) {
    const bool is_there = static_cast<bool>(group.open_in_tree());
    if (!is_there && !outlives_cgroup(group.path)) return {};
    const auto property = *cgroup::as_unit_property(group, knob, value);
    const auto earlier = replaced ? cgroup::as_unit_property(group, knob, *replaced) : std::nullopt;
    // A setting makes systemd take away the devices that others have allowed, and a count is not worth that.
    const bool restricts_devices = systemd_.restricts_devices(property.unit);
    if (restricts_devices && knob == Knob::io_accounting) return {};
    // Only systemd can switch a controller on, or take back a setting that it was given.
    if (restricts_devices && (!is_there || cgroup::read_knob(group, knob)) && !(earlier && systemd_.holds(*earlier)))
        return {{}, write_directly(group, knob, value)};
    // An idle group refuses the weight that systemd writes, unless systemd has made it idle itself.
    if (is_there && value != cgroup::idle_weight && (knob == Knob::weight || knob == Knob::branch_weight) &&
        cgroup::read_knob(group, knob) == cgroup::idle_weight)
        write_directly(group, knob, value);
    const auto refusal = systemd_.set(property);
    if (refusal.empty() || !group.open_in_tree()) return {};
    // Nomad's scopes, and a container whose name ends like a unit's, only look like systemd's.
    return {refusal == cgroup::Systemd::no_such_unit ? "" : refusal, write_directly(group, knob, value)};
}

void Changes::write(const cgroup::Address& group, Setting setting, cgroup::Count replaced, std::int64_t value,
                    const Done& done) {
    const bool is_per_process = rule_for(setting.knob).is_per_process;
    if (!is_per_process && !(under_systemd_ && cgroup::as_unit_property(group, setting.knob, value)))
        return report(done, write_directly(group, setting, value));

    const auto call = [=, this]() -> Written {
        if (!is_per_process) return write_unit(group, setting.knob, replaced, value);
        const auto error = cgroup::replace_oom_scores(group, *replaced, value);
        return {{}, error ? error.message() : ""};
    };
    const auto conclude = [=, this](const Written& written) {
        if (!written.refusal.empty())
            warn_("systemd did not take a setting (" + written.refusal +
                  "), so it is written directly, and again after a daemon-reload");
        report(done, written.error);
    };
    if (loop_ == nullptr) return conclude(call());
    const Ledger::Key key{group.inode, setting};
    // systemd is slow when it matters, and is needed only to make the value last.
    if (++in_flight_[key] == 1 && !is_per_process) write_directly(group, setting, value);
    (is_per_process ? workers_->scores : workers_->systemd).run([=, this, loop = loop_] {
        loop->post([=, this, written = call()] {
            if (--in_flight_[key] <= 0) in_flight_.erase(key);
            conclude(written);
        });
    });
}

void Changes::undo(const cgroup::Address& group, Setting setting, const Done& done) {
    if (setting.knob == Knob::freeze) {
        give_up_shared_freeze(group);
        freeze_watch_.end(group);
    }
    const LedgerEntry* found = ledger_.find(group.inode, setting);
    if (found == nullptr) return report(done, "");
    const LedgerEntry entry = *found;
    // Whose score it is gets settled process by process.
    const auto current = rule_for(setting.knob).is_per_process ? entry.ours : cgroup::read_knob(group, setting);
    if (!current && !cgroup::means_gone(cgroup::last_error()))
        return report(done, group.path + ": " + cgroup::last_error().message());
    const bool lingers_in_systemd =
        !current && under_systemd_ && setting.knob != Knob::freeze && outlives_cgroup(group.path);
    if (!lingers_in_systemd && !(current && is_ours(entry, current))) {
        ledger_.drop(group.inode, setting);
        return report(done, "");
    }
    write(group, setting, entry.ours, entry.before, [=, this](const std::string& error) {
        // A newer change may have been queued meanwhile, and needs its entry.
        if (error.empty() && !in_flight_.contains({entry.inode, setting})) ledger_.drop(entry.inode, setting);
        report(done, error.empty() ? error : entry.cgroup + ": " + error);
    });
}

std::size_t Changes::undo_all(Term longest, const Done& done) {
    std::vector<LedgerEntry> due;
    for (const auto& [key, entry] : ledger_.entries()) {
        if (rule_for(entry.setting.knob).term <= longest) due.push_back(entry);
    }
    for (const LedgerEntry& entry : due) {
        entry.setting.knob == Knob::freeze ? thaw(address_of(entry), done)
                                           : undo(address_of(entry), entry.setting, done);
    }
    return due.size();
}

void Changes::undo_all_on(const cgroup::Address& group, Term longest) {
    for (const LedgerEntry& entry : ledger_.entries_on(group.inode)) {
        if (rule_for(entry.setting.knob).term <= longest) undo(group, entry.setting);
    }
}

cgroup::Count Changes::value_before(const cgroup::Address& group, Setting setting, cgroup::Count current) const {
    const LedgerEntry* entry = ledger_.find(group.inode, setting);
    return entry != nullptr && (!current || is_ours(*entry, current)) ? entry->before : cgroup::Count{};
}

void Changes::reconcile(const cgroup::Address& group) {
    give_up_shared_freeze(group);
    for (const LedgerEntry& entry : ledger_.entries_on(group.inode)) {
        const KnobRule& rule = rule_for(entry.setting.knob);
        const auto current = rule.is_per_process ? cgroup::Count{} : cgroup::read_knob(group, entry.setting);
        if (!current) continue;
        if (is_ours(entry, current)) {
            if (current == entry.ours && entry.ours_earlier != entry.ours)
                ledger_.put({entry.cgroup, entry.inode, entry.setting, entry.before, *current, *current});
        } else if (rule.combine != nullptr) {
            change(group, entry.setting, entry.ours, {});
        } else {
            ledger_.drop(group.inode, entry.setting);
        }
    }
}

void Changes::note_freeze(const cgroup::Address& group, bool begins) {
    freeze_watch_.end(group);
    if (begins) {
        ledger_.put({group.path, group.inode, Knob::freeze, 0, 1, 1});
    } else {
        ledger_.drop(group.inode, Knob::freeze);
    }
}

void Changes::prune() {
    std::vector<LedgerEntry> gone;
    for (const auto& [key, entry] : ledger_.entries()) {
        if (!address_of(entry).open_in_tree()) gone.push_back(entry);
    }
    for (const LedgerEntry& entry : gone) undo(address_of(entry), entry.setting);
}

void Changes::stop_deferring() {
    workers_ = std::make_unique<Workers>();
    loop_ = nullptr;
    in_flight_.clear();
}

}  // namespace cgwarden
