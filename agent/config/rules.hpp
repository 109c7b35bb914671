// A container's settings as people choose them: by config rule, then by label.
#pragma once

#include "agent/config/glob_index.hpp"
#include "cgroup/patterns.hpp"
#include "policy/snapshot.hpp"

namespace cgwarden {

template <class Value>
struct Choice {
    std::optional<Value> value;
    std::string source;

    /// The first to set it wins.
    void offer(const std::optional<Value>& other, const std::string& from) {
        if (value || !other) return;
        value = other;
        source = from;
    }
    void offer(const Choice& other) { offer(other.value, other.source); }
};

struct Choices {
    Choice<policy::Class> service_class;
    Choice<std::int64_t> memory_request_bytes;
    Choice<std::int64_t> priority;
    Choice<std::string> queue;
    Choice<std::string> app;
    Choice<std::string> user;
    Choice<double> vcores;
    Choice<bool> shares;
    Choice<policy::MemoryAction> memory_action;
    Choice<std::int64_t> grace_ms;

    void offer(const Choices& other);
    /// Leaves alone what nobody chose.
    void apply_to(policy::Profile& profile) const;
};

/// Every condition that is given must hold. All are globs.
struct Rule {
    std::optional<std::string> path;
    std::optional<std::string> unit;
    std::optional<std::string> name;
    std::optional<std::string> image;
    policy::Labels labels;
    Choices choices;
    std::string source;  ///< "rule at FILE:LINE"
    /// Why its path is a mistake, if it is. The agent runs with such a rule all the same.
    std::string flaw;

    [[nodiscard]] bool needs_runtime() const { return name || image || !labels.empty(); }
    /// Tries `path` and `unit`.
    [[nodiscard]] bool fits_path(const std::string& cgroup) const;
    [[nodiscard]] bool fits(const policy::Profile& profile) const;
};

class Rules {
public:
    void add(Rule rule);

    [[nodiscard]] const std::vector<Rule>& all() const { return all_; }
    [[nodiscard]] std::size_t index_of(const Rule* rule) const { return static_cast<std::size_t>(rule - all_.data()); }
    /// In the config's order: those that fit, and those that may, going by the cgroup alone.
    [[nodiscard]] std::vector<const Rule*> fitting(const policy::Profile& profile) const;
    [[nodiscard]] std::vector<const Rule*> fitting_path(const std::string& cgroup) const;

private:
    std::vector<Rule> all_;
    GlobIndex by_any_condition_;
    GlobIndex by_path_;
};

[[nodiscard]] bool glob_matches(const std::string& glob, const std::string& text);

/// What a cgroup is: by the runtimes' patterns, or a container because a `path` or `unit` rule names it.
[[nodiscard]] cgroup::Match match_cgroup(const Rules& rules, const std::string& path);

/// Labels that an unprivileged user wrote may only make their own container easier to preempt.
enum class LabelTrust { full, self_harm_only };

[[nodiscard]] Choices choose_by_rules(const std::vector<const Rule*>& fitting, LabelTrust trust);

/// Adds a line to `complaints` for each `cgwarden.*` label that cannot be used.
[[nodiscard]] Choices choose_by_labels(const policy::Labels& labels, LabelTrust trust,
                                       std::vector<std::string>& complaints);

/// Which settings the rules decide whatever the runtime turns out to say.
struct Fixed {
    bool service_class = false;
    bool memory_request = false;
    bool priority = false;
    bool class_is_contested = false;  ///< A rule that needs the runtime comes first.
    bool shares_are_contested = false;
};
[[nodiscard]] Fixed fixed_by_path(const Rules& rules, const std::string& cgroup);

}  // namespace cgwarden
