// The table of knobs: what the ledger calls each, and how a change to it is kept up and undone.
#pragma once

#include "cgroup/knobs.hpp"

#include <algorithm>
#include <array>

namespace cgwarden {

enum class Term {
    hold,     ///< Lifted from a victim, and when the agent stops.
    run,      ///< Undone when the agent stops, since it is right only while somebody keeps it up to date.
    lasting,  ///< Stays until `restore`.
};

struct KnobRule {
    cgroup::Knob knob;
    std::string_view name;
    Term term = Term::lasting;
    bool is_per_process = false;
    /// What to write where somebody else has a value of their own. Null where theirs replaces ours for good.
    std::int64_t (*combine)(std::int64_t ours, std::int64_t theirs) = nullptr;
};

[[nodiscard]] inline std::int64_t tighter_limit(std::int64_t ours, std::int64_t theirs) {
    return theirs == cgroup::no_quota ? ours : std::min(ours, theirs);
}

inline constexpr std::array knob_rules{
    KnobRule{.knob = cgroup::Knob::freeze, .name = "freeze", .term = Term::hold},
    KnobRule{.knob = cgroup::Knob::quota, .name = "quota", .term = Term::hold, .combine = tighter_limit},
    KnobRule{.knob = cgroup::Knob::read_limit, .name = "read_limit", .term = Term::hold, .combine = tighter_limit},
    KnobRule{.knob = cgroup::Knob::write_limit, .name = "write_limit", .term = Term::hold, .combine = tighter_limit},
    KnobRule{.knob = cgroup::Knob::branch_weight, .name = "branch_weight", .term = Term::run},
    KnobRule{.knob = cgroup::Knob::branch_io_weight, .name = "branch_io_weight", .term = Term::run},
    KnobRule{.knob = cgroup::Knob::memory_low, .name = "memory_low", .term = Term::run},
    KnobRule{.knob = cgroup::Knob::io_weight, .name = "io_weight"},
    KnobRule{.knob = cgroup::Knob::weight, .name = "weight"},
    KnobRule{.knob = cgroup::Knob::memory_accounting, .name = "memory_accounting"},
    KnobRule{.knob = cgroup::Knob::cpu_accounting, .name = "cpu_accounting"},
    KnobRule{.knob = cgroup::Knob::io_accounting, .name = "io_accounting"},
    KnobRule{.knob = cgroup::Knob::oom_score, .name = "oom_score_adj", .is_per_process = true},
};

[[nodiscard]] inline const KnobRule& rule_for(cgroup::Knob knob) {
    return *std::ranges::find(knob_rules, knob, &KnobRule::knob);
}

}  // namespace cgwarden
