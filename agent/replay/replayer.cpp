#include "agent/replay/replayer.hpp"

#include "agent/base/units.hpp"
#include "cgroup/tree.hpp"
#include "policy/pools.hpp"
#include "policy/shares.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace cgwarden {
namespace {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
/// The runtime's start time replaces the first process's once the runtime has answered.
constexpr std::int64_t start_time_slack_ms = 2'000;
constexpr int instance_bits = 32;
constexpr double most_bytes_in_snapshot = 0x1p58;

/// A crash can cut one of the agent's own lines short. A person's typing mistake is another matter.
bool is_cut_off_record(std::string_view line) {
    return line.starts_with(R"({"type":")") && line.find(R"(Z","seq":)") != std::string_view::npos &&
           !line.ends_with('}');
}

bool looks_like_record(std::string_view line) {
    const auto has = [&](std::string_view word) { return line.find(word) != std::string_view::npos; };
    return (line.starts_with('{') || line.starts_with("[{") || line.starts_with('"')) && has("type") &&
           (has("container") || has("node") || has("demand"));
}

}  // namespace

void Replayer::feed(std::string_view line, std::size_t number) try {
    if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
    if (line = trim(line); !line.empty()) take(line, number);
} catch (const InputError& error) {
    throw InputError(fmt::format("{}:{}: {}", source_name_, number, error.what()));
}

void Replayer::take(std::string_view line, std::size_t number) {
    if (const auto problem = reader_.parse(line); !problem.empty()) {
        if (line.find("}\r{") != std::string_view::npos)
            throw InputError("the lines end in a bare carriage return; save the file with LF or CRLF");
        if (is_cut_off_record(line)) return cut_off_.add(number);
        if (looks_like_record(line))
            throw InputError(fmt::format("expected one whole JSON object on each line, in UTF-8: {}", problem));
        return foreign_.add(number);
    }
    const std::string type = reader_.word("type").value_or("");
    if (type == "container" || type == "demand" || type == "pool" || type == "branch") return take_member(type);
    if (type == "action") return take_outcome();
    if (type == "node") return take_node();
    if (type == "start") return take_start();
    if (type == "exit") {
        known_.erase(reader_.text("id"));
    } else if (type != "admission" && type != "queue" && type != "message") {
        if (reader_.has("memory_unreclaimable_bytes") || reader_.has("memory_capacity_bytes"))
            reader_.reject("type", R"("container", "demand" or "node")");
        foreign_.add(number);
    }
}

void Replayer::take_start() {
    const auto start = reader_.get<Start>();
    if (start.format > record_format)
        reader_.reject("format", fmt::format("{}; this log is from a later cgwarden", record_format));
    if (std::exchange(mode_, start.mode).value_or(start.mode) != start.mode) engine_.forget_actions();
    // A reload writes a start record too, but goes on counting.
    if (reader_.get<Stamp>().seq > 0) return;
    discard_open_snapshot();
    restarted_ = snapshots_ > 0;
    last_seq_.reset();
    last_monotonic_ms_.reset();
    ++run_;
    engine_.forget_run();
    judged_tickets_.clear();
    for (auto& [id, known] : known_) {
        known.recorded_instance = 0;
        engine_.note_lifted(known.instance);
    }
}

void Replayer::discard_open_snapshot() {
    for (std::size_t index = 0; index < snapshot_.listed_count(); ++index) {
        if (const auto known = known_.find(snapshot_.listed(index).profile->id); known != known_.end())
            known->second.last_snapshot = snapshots_;
    }
    snapshot_.containers.clear();
    snapshot_.services.clear();
    snapshot_.pools.clear();
    snapshot_.demands.clear();
    snapshot_.branches.clear();
    states_.clear();
    open_bytes_ = 0;
}

void Replayer::take_member(const std::string& type) {
    policy::Count seq;
    reader_.read_field("seq", seq);
    // A full disk can cost a snapshot its closing record.
    if (seq && open_seq_ && seq != open_seq_) discard_open_snapshot();
    open_seq_ = seq;
    if (snapshot_.listed_count() + snapshot_.pools.size() + snapshot_.demands.size() >= cgroup::max_cgroups ||
        snapshot_.branches.size() > cgroup::max_cgroups || open_bytes_ > most_bytes_in_snapshot) {
        throw InputError(fmt::format("a snapshot holds at most {} containers and 256 PiB; is a node record missing?",
                                     cgroup::max_cgroups));
    }
    if (type == "container") return take_container();
    if (type == "demand") {
        open_bytes_ += static_cast<double>(snapshot_.demands.emplace_back(read_demand(reader_)).total_bytes());
        return;
    }
    if (type == "branch") {
        const auto record = reader_.get<BranchRecord>();
        policy::Branch& branch = snapshot_.branches[record.cgroup];
        branch.holds_only_containers = true;
        branch.cpu_weight_managed = record.cpu_weight_managed;
        return;
    }
    const policy::Pool& pool = snapshot_.pools.emplace_back(reader_.get<policy::Pool>());
    if (!pool.cgroup.starts_with('/'))
        reader_.reject("cgroup", "a path from the cgroup root, such as \"/batch.slice\"");
    if (pool.memory_capacity_bytes == 0) reader_.reject("memory_capacity_bytes", "a size above 0");
}

void Replayer::take_outcome() {
    const auto known = known_.find(reader_.text("id"));
    const auto verb = parse_name<policy::Verb>(reader_.text("action"));
    if (known == known_.end() || !verb) return;
    const auto own = untold_.find({known->second.instance, *verb, reader_.text("device")});
    if (own == untold_.end() || own->second.first != reader_.get<Stamp>().seq) return;
    const Outcome outcome = reader_.get<ActionRecord>().outcome;
    if (outcome.applied || !outcome.error.empty()) engine_.note_outcome(own->second.second, outcome.applied);
    untold_.erase(own);
}

bool Replayer::apply_rules(policy::Profile& profile) {
    const Rules& rules = config_.rules;
    if (rules.all().empty()) return profile.is_counted;
    if (profile.cgroup.empty() && profile.runtime == "systemd") profile.cgroup = "/system.slice/" + profile.name;
    if (!profile.is_counted) {
        if (!profile.cgroup.starts_with('/') || match_cgroup(rules, profile.cgroup).role != cgroup::Role::container)
            return false;
        profile.is_counted = true;
        profile.cpu_weight_managed = profile.cpu_controller_off || profile.cpu_weight == policy::default_weight;
    }
    const auto fitting = rules.fitting(profile);
    for (const Rule* rule : fitting) rule_has_matched_[rules.index_of(rule)] = true;
    choose_by_rules(fitting, LabelTrust::full).apply_to(profile);
    return true;
}

void Replayer::take_container() {
    Treatment treatment;
    const auto profile = std::make_shared<policy::Profile>();
    policy::Container container = read_container(reader_, *profile, treatment);
    reader_.read_field("labels", profile->labels);
    saw_labels_ = saw_labels_ || !profile->labels.empty();
    const bool is_counted = apply_rules(*profile);
    container.instance = identify(*profile, container.instance);
    container.profile = profile;
    open_bytes_ += static_cast<double>(policy::used_bytes(container) + policy::allocated_bytes(container));
    if (!is_counted) return snapshot_.services.push_back(std::move(container));
    if (treatment.share.has_cpu_rivals)
        snapshot_.branches[std::string(policy::weight_parent(*profile))].holds_processes = true;
    states_.push_back(treatment.state);
    snapshot_.containers.push_back(std::move(container));
}

policy::Instance Replayer::identify(const policy::Profile& profile, policy::Instance recorded_instance) {
    Known& known = known_[profile.id];
    if (known.last_snapshot > snapshots_)
        reader_.reject("id", "each container once in a snapshot; is a node record missing?");
    const auto started_ms = profile.started.unix_ms;
    const bool restarted =
        recorded_instance > 0 && known.recorded_instance > 0
            ? recorded_instance != known.recorded_instance
            : started_ms && known.started_unix_ms && *started_ms - *known.started_unix_ms > start_time_slack_ms;
    if (known.instance == 0 || restarted) {
        known.instance = recorded_instance > 0 ? (run_ << instance_bits) + recorded_instance : last_instance_ + 1;
        last_instance_ = std::max(last_instance_, known.instance);
    }
    known = {known.instance, recorded_instance, started_ms, snapshots_ + 1};
    return known.instance;
}

void Replayer::advance_clock(const Stamp& stamp, policy::Node& node) {
    const auto monotonic = reader_.has("monotonic_ms") ? policy::Count(node.monotonic_ms) : std::nullopt;
    const auto unix_time = *stamp.time.unix_ms;
    const auto step_ms = monotonic && last_monotonic_ms_ ? *monotonic - *last_monotonic_ms_
                                                         : unix_time - last_unix_ms_.value_or(unix_time);
    node.monotonic_ms = clock_ms_ =
        last_unix_ms_ ? clock_ms_ + std::max<std::int64_t>(0, step_ms) : monotonic.value_or(0);
    last_monotonic_ms_ = monotonic;
    last_unix_ms_ = unix_time;
}

void Replayer::follow_recorded_run() {
    // The recorded run's victims are dying whoever chose them, and what it shows as running is held by nothing.
    for (std::size_t slot = 0; slot < states_.size(); ++slot) {
        const policy::Container& container = snapshot_.containers[slot];
        const policy::State state = states_[slot];
        if (state == engine_.history().state_of(container.instance)) continue;
        // A victim shows as running in the very step that lets it off, which the engine has yet to take.
        if (state == policy::State::running && !engine_.history().is_dying(container))
            engine_.note_lifted(container.instance);
        if (state < policy::State::terminating) continue;
        const auto verb = state == policy::State::killed ? policy::Verb::kill : policy::Verb::terminate;
        engine_.note_outcome(policy::action_on(container, verb, {}), true);
    }
    // A caller whom the engine has judged holds the engine's own lease, or none.
    const auto judged = std::exchange(judged_tickets_, {});
    std::erase_if(snapshot_.demands, [&](const policy::Demand& demand) {
        const bool is_judged = demand.ticket && (!demand.granted || judged.contains(*demand.ticket));
        if (is_judged) judged_tickets_.insert(*demand.ticket);
        return is_judged && demand.granted;
    });
}

void Replayer::follow_recorded_releases() {
    if (engine_.history().signals_sent.empty()) return;
    for (std::size_t slot = 0; slot < states_.size(); ++slot) {
        if (states_[slot] == policy::State::running) engine_.note_lifted(snapshot_.containers[slot].instance);
    }
}

void Replayer::take_node() {
    Stamp stamp = reader_.get<Stamp>();
    if (!stamp.time.unix_ms) reader_.reject("time", "a time such as \"2027-01-31T12:00:00Z\"");
    if (!reader_.has("seq")) stamp.seq = snapshots_ + 1;
    if (reader_.has("seq") && open_seq_ && open_seq_ != stamp.seq) discard_open_snapshot();
    if (last_seq_ && stamp.seq > *last_seq_) missing_snapshots_ += stamp.seq - *last_seq_ - 1;
    last_seq_ = stamp.seq;

    policy::Node& node = snapshot_.node = {};
    node.cores = node.vcores = node.host_cores = 0;
    reader_.read(node);
    if (node.host_cores == 0) node.host_cores = node.cores;
    if (node.vcores == 0) node.vcores = node.cores;
    apply_node_config(config_.node, node);
    if (node.memory_capacity_bytes == 0) reader_.reject("memory_capacity_bytes", "a size above 0");
    if (node.cores < 0.001 || node.vcores < 0.001) reader_.reject("cores", "a number above 0");
    if (std::exchange(restarted_, false) && node.trigger == policy::Trigger::sample)
        node.trigger = policy::Trigger::resume;
    advance_clock(stamp, node);

    // There is no reading fresher than the recorded one.
    node.look_began_ms = 0;
    policy::link_pools(snapshot_);
    follow_recorded_run();
    const policy::Plan plan = engine_.step(snapshot_);
    follow_recorded_releases();
    decided_(stamp, snapshot_, plan, engine_.history());
    for (const policy::Action& action : plan.actions) {
        if (action.profile) untold_[{action.instance, action.verb, action.device}] = {stamp.seq, action};
    }
    constexpr std::int64_t snapshots_to_wait = 1'000;
    std::erase_if(untold_,
                  [&](const auto& entry) { return std::abs(stamp.seq - entry.second.first) > snapshots_to_wait; });

    ++snapshots_;
    std::erase_if(known_, [&](const auto& entry) { return entry.second.last_snapshot < snapshots_; });
    snapshot_.containers.clear();
    snapshot_.services.clear();
    discard_open_snapshot();
    open_seq_.reset();
}

std::vector<std::string> Replayer::finish() const {
    if (snapshots_ == 0) {
        throw InputError(
            fmt::format("{}: no snapshot found; expected JSON lines in UTF-8, with a record of type \"node\" after "
                        "each snapshot's containers",
                        source_name_));
    }
    std::vector<std::string> notes;
    if (missing_snapshots_ > 0) {
        notes.push_back(
            fmt::format("the log holds {} of {} snapshots, so it is too coarse for the CPU streak to be exact, and "
                        "peaks between them are missed; "
                        "record with [output] interval equal to interval",
                        snapshots_, snapshots_ + missing_snapshots_));
    }
    if (foreign_.lines > 0)
        notes.push_back(fmt::format("passed over {} line(s) that are not records, the first at line {}", foreign_.lines,
                                    foreign_.first_line));
    if (cut_off_.lines > 0)
        notes.push_back(fmt::format("passed over {} record(s) that are cut off, the first at line {}", cut_off_.lines,
                                    cut_off_.first_line));
    if (const auto open = snapshot_.containers.size() + snapshot_.demands.size()) {
        notes.push_back(
            fmt::format("the last {} record(s) were not replayed: no node record closes their snapshot", open));
    }
    if (!saw_labels_ &&
        std::ranges::any_of(config_.rules.all(), [](const Rule& rule) { return !rule.labels.empty(); })) {
        notes.emplace_back(
            "records hold no labels, so rules on labels matched nothing; the recorded settings stood in for them");
    }
    constexpr std::size_t most_rules_named = 10;
    std::size_t unmatched = 0;
    for (const Rule& rule : config_.rules.all()) {
        if (rule_has_matched_[config_.rules.index_of(&rule)] || (!saw_labels_ && !rule.labels.empty())) continue;
        if (++unmatched <= most_rules_named)
            notes.push_back(fmt::format("the {} matched nothing in this log{}{}", rule.source,
                                        rule.flaw.empty() ? "" : ": ", rule.flaw));
    }
    if (unmatched > most_rules_named)
        notes.push_back(fmt::format("{} more rule(s) matched nothing", unmatched - most_rules_named));
    return notes;
}

}  // namespace cgwarden
