// Rebuilds snapshots from JSON lines and their outcomes, and drives the engine with them.
#pragma once

#include "agent/base/errors.hpp"
#include "agent/config/config.hpp"
#include "agent/records/reader.hpp"
#include "policy/engine.hpp"

#include <unordered_map>

namespace cgwarden {

class Replayer {
public:
    using Decided =
        std::function<void(const Stamp&, const policy::Snapshot&, const policy::Plan&, const policy::History&)>;

    Replayer(const Config& config, std::string source_name, Decided decided)
        : config_(config), source_name_(std::move(source_name)), decided_(std::move(decided)), engine_(config.policy) {}

    /// Throws InputError, naming the line.
    void feed(std::string_view line, std::size_t number);

    /// Returns what the user should know about the input. Throws InputError if it held no snapshot.
    [[nodiscard]] std::vector<std::string> finish() const;

private:
    struct Known {
        policy::Instance instance = 0;
        policy::Instance recorded_instance = 0;
        policy::Count started_unix_ms;
        std::int64_t last_snapshot = 0;
    };
    struct Tally {
        std::size_t lines = 0;
        std::size_t first_line = 0;
        void add(std::size_t number) { first_line = lines++ == 0 ? number : first_line; }
    };

    void take(std::string_view line, std::size_t number);
    void take_start();
    void take_member(const std::string& type);
    /// Returns false for a service that no rule names.
    bool apply_rules(policy::Profile& profile);
    void take_container();
    void take_outcome();
    void take_node();
    policy::Instance identify(const policy::Profile& profile, policy::Instance recorded_instance);
    void advance_clock(const Stamp& stamp, policy::Node& node);
    void discard_open_snapshot();
    void follow_recorded_run();
    void follow_recorded_releases();

    const Config& config_;
    std::string source_name_;
    Decided decided_;
    RecordReader reader_;
    policy::Snapshot snapshot_;
    std::vector<policy::State> states_;  ///< As recorded, for each of its containers.
    policy::Engine engine_;
    /// The engine's actions, with their snapshots' numbers, until the log tells how the same one went.
    std::map<std::tuple<policy::Instance, policy::Verb, std::string>, std::pair<std::int64_t, policy::Action>> untold_;
    std::set<std::int64_t> judged_tickets_;
    std::optional<Mode> mode_;
    std::unordered_map<std::string, Known> known_;

    std::int64_t snapshots_ = 0;
    /// Counts the agent's restarts, after which instance numbers start over.
    std::int64_t run_ = 0;
    policy::Instance last_instance_ = 0;
    policy::Count open_seq_;
    double open_bytes_ = 0;
    policy::Count last_seq_;
    policy::Count last_monotonic_ms_;
    policy::Count last_unix_ms_;
    std::int64_t clock_ms_ = 0;
    bool restarted_ = false;
    bool saw_labels_ = false;
    std::vector<bool> rule_has_matched_ = std::vector<bool>(config_.rules.all().size());
    std::int64_t missing_snapshots_ = 0;
    Tally foreign_;
    Tally cut_off_;
};

}  // namespace cgwarden
