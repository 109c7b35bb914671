// Reversible changes: each is noted in the ledger, made directly or through systemd, and undone only while it is still
// ours.
#pragma once

#include "agent/base/event_loop.hpp"
#include "agent/enforce/ledger.hpp"
#include "cgroup/freeze_watch.hpp"
#include "cgroup/systemd.hpp"

#include <set>

namespace cgwarden {

/// Gets the error, or nothing. Called at once, or from the loop when systemd has answered.
using Done = std::function<void(const std::string& error)>;

class Changes {
public:
    /// With no loop, calls to systemd block.
    Changes(EventLoop* loop, const cgroup::Mounts& mounts, const std::string& ledger_path, Warn warn);

    void set_weight(const cgroup::Address& group, std::int64_t weight, const Done& done);
    /// The lowest weight, and `cpu.idle` where the kernel has it.
    void yield_cpu(const cgroup::Address& group, cgroup::Knob weight, const Done& done);
    /// These two leave a value that somebody has chosen. No bytes undo the protection.
    void yield_disks(const cgroup::Address& group, cgroup::Knob weight);
    void protect(const cgroup::Address& group, std::int64_t bytes, const Done& done);
    /// These two are never looser than what the group had. No rate lifts the limit.
    void throttle(const cgroup::Address& group, double cores, const Done& done);
    void limit_disk(const cgroup::Address& group, cgroup::Setting limit, cgroup::Count bytes_per_s, const Done& done);
    /// If somebody else freezes the group too, it is theirs to thaw.
    void freeze(const cgroup::Address& group, const Done& done);
    /// As `undo`, but it first asks systemd whether a unit is to stay frozen.
    void thaw(const cgroup::Address& group, const Done& done);
    /// Makes its processes the OOM killer's first choice. Call it again when others may have joined them.
    void raise_oom_score(const cgroup::Address& group);
    /// Has systemd count a unit's memory, CPU and disk traffic, where it does not yet.
    void switch_accounting_on(const cgroup::Address& group);
    /// These two hurry the exit of a group that has been signalled.
    void set_exit_weight(const cgroup::Address& group, std::int64_t weight);
    void release_memory(const cgroup::Address& group);
    void trim(const cgroup::Address& group, std::int64_t bytes, const Done& done);
    void page_out(const cgroup::Address& group, std::int64_t bytes, const Done& done);
    /// Does nothing unless the group belongs to one of systemd's units.
    void tell_unit(const cgroup::Address& group, const std::string& message);
    void undo(const cgroup::Address& group, cgroup::Setting setting, const Done& done = {});

    /// These two undo the changes whose term is no longer than `longest`. The first returns how many there were.
    std::size_t undo_all(Term longest, const Done& done = {});
    void undo_all_on(const cgroup::Address& group, Term longest = Term::lasting);

    [[nodiscard]] cgroup::Address address_at(const std::string& path) const {
        return cgroup::address_at(mounts_, path);
    }

    /// Call when somebody may have written to the group. Gives up or renews each change that they have overwritten.
    void reconcile(const cgroup::Address& group);
    [[nodiscard]] bool has_changed(const cgroup::Address& group, cgroup::Knob knob) const {
        return ledger_.find(group.inode, knob) != nullptr;
    }
    /// The value from before the agent's, if `current` is the agent's.
    [[nodiscard]] cgroup::Count value_before(const cgroup::Address& group, cgroup::Setting setting,
                                             cgroup::Count current) const;
    /// Brackets the freeze that a kill needs on old kernels.
    void note_freeze(const cgroup::Address& group, bool begins);

    /// Clears the entries of cgroups that have gone.
    void prune();

    /// Drops the calls that are still queued, and makes later ones block.
    void stop_deferring();

private:
    enum class Route { usual, direct };
    struct Written {
        std::string refusal;  ///< systemd's.
        std::string error;
    };
    /// Apart, so that none waits behind another.
    struct Workers {
        Worker systemd;
        Worker thawer;
        Worker scores;
        Worker reaper;
        Worker trimmer;
        Worker pager;
    };

    void change(const cgroup::Address& group, cgroup::Setting setting, std::int64_t value, const Done& done,
                Route route = Route::usual);
    void give_up_shared_freeze(const cgroup::Address& group);
    bool note(const LedgerEntry& entry, const Done& done);
    /// `replaced` is the present value, if the change or its undoing has to know it.
    void write(const cgroup::Address& group, cgroup::Setting setting, cgroup::Count replaced, std::int64_t value,
               const Done& done);
    /// Blocks.
    Written write_unit(const cgroup::Address& group, cgroup::Knob knob, cgroup::Count replaced, std::int64_t value);
    [[nodiscard]] bool is_unit(const cgroup::Address& group) const {
        return under_systemd_ && cgroup::system_unit_of(group.path);
    }
    /// Whether the knob is at `usual`, or off, or as the agent set it.
    [[nodiscard]] bool is_unclaimed(const cgroup::Address& group, cgroup::Knob knob, std::int64_t usual) const;
    [[nodiscard]] bool is_ours(const LedgerEntry& entry, cgroup::Count value) const;
    [[nodiscard]] cgroup::Address address_of(const LedgerEntry& entry) const {
        return {&mounts_, entry.cgroup, entry.inode};
    }

    EventLoop* loop_;
    const cgroup::Mounts& mounts_;
    Warn warn_;
    Ledger ledger_;
    bool under_systemd_;
    bool has_io_controller_ = mounts_.offers(cgroup::Controller::blkio);
    cgroup::Systemd systemd_;
    cgroup::Systemd thawer_systemd_;  ///< A connection serves one thread.
    std::map<Ledger::Key, int> in_flight_;
    std::set<ino_t> trimming_;
    std::set<ino_t> thawing_;
    cgroup::FreezeWatch freeze_watch_;
    std::unique_ptr<Workers> workers_ = std::make_unique<Workers>();
};

}  // namespace cgwarden
