#include "policy/disk.hpp"

#include "policy/disk_effort.hpp"
#include "policy/format_size.hpp"
#include "policy/victims.hpp"

#include <fmt/format.h>

#include <cmath>

namespace cgwarden::policy {
namespace {

/// Batch work that does less than both of these is no load on any disk.
constexpr std::int64_t least_load_bytes_per_s = mebibyte;
constexpr std::int64_t least_load_operations_per_s = 50;
/// Nor is batch work that does less than this part of what the guaranteed work does there.
constexpr double least_load_part = 0.1;

constexpr double least_harm_percent = 2;
/// Less than this may be a single slow operation, so it has to show in two samples in a row.
constexpr double grave_harm_percent = 15;
constexpr double harmful_wait_ratio = 1.5;
/// For a container whose last complaint was its own doing.
constexpr double doubted_wait_ratio = 3;
constexpr std::int64_t wait_known_for_ms = 600'000;

/// Deep enough that a service which is no better after it must have another trouble.
constexpr double first_cut = 0.1;
constexpr double most_correction = 3;
constexpr double later_cut = 0.5;
constexpr std::int64_t samples_in_trial = 2;
constexpr std::int64_t least_read_bytes_per_s = mebibyte / 4;

/// The part of the harmful rate that is given back at once. The rest comes slowly, after a rest.
constexpr double safe_part = 0.6;
constexpr std::int64_t first_rest_ms = 15'000;
constexpr std::int64_t first_lull_ms = 1'500;
constexpr std::int64_t unfelt_after_ms = 10'000;
/// Harm that comes back within this time doubles the rest, and after a release also the lull, up to four times.
constexpr std::int64_t relapse_within_ms = 300'000;
constexpr std::int64_t most_relapses = 4;
/// Each costs a kernel thread.
constexpr std::size_t most_disk_users_watched = 8;

/// On one disk, or on all.
double operations_per_s(const Container& container, std::string_view disk = {}) {
    double operations = 0;
    for (const DiskUse& use : container.contention.disks) {
        if ((disk.empty() || use.disk == disk) && speaks_for_disk(use, container.contention))
            operations += effort_on(use);
    }
    return operations;
}

double wait_of(const Container& container) {
    return container.contention.io_stall_percent.value_or(0) / std::max(1.0, operations_per_s(container));
}

bool is_counted(const Container& container) { return container.contention.disk_read_bytes_per_s.has_value(); }

/// One whose traffic is not counted may be using any disk.
bool may_use(const Container& container, const std::string& disk) {
    const Contention& contention = container.contention;
    return is_counted(container) ? std::ranges::count(contention.disks, disk, &DiskUse::disk) > 0
                                 : contention.io_stall_percent > 0;
}

/// The part of its time that it stalls beyond the usual; 0 if that is too little to matter.
double harm_percent(const Container& container, const History& history) {
    const auto found = history.usual_waits.find(container.instance);
    const bool is_known = found != history.usual_waits.end() && found->second.is_counted == is_counted(container);
    const UsualWait usual = is_known ? found->second : UsualWait{};
    const double wait = wait_of(container);
    const double percent = (wait - usual.percent_per_operation) * std::max(1.0, operations_per_s(container));
    const double ratio = usual.is_own_doing ? doubted_wait_ratio : harmful_wait_ratio;
    return percent >= least_harm_percent && wait >= ratio * usual.percent_per_operation ? percent : 0;
}

/// Who is on one disk.
struct Traffic {
    std::vector<std::pair<const Container*, const DiskUse*>> batch;
    std::int64_t fastest_bytes_per_s = 0;
    std::int64_t batch_bytes_per_s = 0;
    std::int64_t batch_operations_per_s = 0;
    Count speed_bytes_per_s;

    double guaranteed_operations_per_s = 0;
    const Container* most_harmed = nullptr;
    double most_harm_percent = 0;

    /// The rate of the jobs that move most of the data. The fastest one's would overstate it, as they take turns.
    [[nodiscard]] std::int64_t typical_bytes_per_s() const {
        double sum = 0;
        double squares = 0;
        for (const auto& [container, use] : batch) {
            const auto rate = static_cast<double>(std::max(use->read_bytes_per_s, use->write_bytes_per_s));
            sum += rate;
            squares += rate * rate;
        }
        return std::llround(squares / std::max(1.0, sum));
    }
    /// By what factor to mend the rates of a sudden load. They count bytes as they are queued, and over a time that
    /// the load may not have filled.
    [[nodiscard]] double correction() const {
        if (!speed_bytes_per_s) return 1;
        const double effort = effort_of(batch_operations_per_s, batch_bytes_per_s);
        const double own_speed =
            static_cast<double>(*speed_bytes_per_s) * effort / (effort + guaranteed_operations_per_s);
        return std::clamp(own_speed / std::max(1.0, static_cast<double>(batch_bytes_per_s)), 1 / most_correction,
                          most_correction);
    }
    [[nodiscard]] bool is_loaded() const {
        return (batch_bytes_per_s >= least_load_bytes_per_s || batch_operations_per_s >= least_load_operations_per_s) &&
               effort_of(batch_operations_per_s, batch_bytes_per_s) >= guaranteed_operations_per_s * least_load_part;
    }
};
using TrafficByDisk = std::map<std::string, Traffic>;

TrafficByDisk measure_traffic(const Snapshot& snapshot, const History& history) {
    TrafficByDisk all;
    for (const auto& [disk, brake] : history.brakes) all[disk];
    for (const Container& container : snapshot.containers) {
        if (container.contention.disks.empty() || !may_be_victim(container, history)) continue;
        for (const DiskUse& use : container.contention.disks) {
            Traffic& traffic = all[use.disk];
            traffic.batch.emplace_back(&container, &use);
            if (!speaks_for_disk(use, container.contention)) continue;
            traffic.fastest_bytes_per_s =
                std::max({traffic.fastest_bytes_per_s, use.read_bytes_per_s, use.write_bytes_per_s});
            traffic.batch_bytes_per_s += use.read_bytes_per_s + use.write_bytes_per_s;
            traffic.batch_operations_per_s += use.operations_per_s;
            traffic.speed_bytes_per_s = std::max(traffic.speed_bytes_per_s, use.speed_bytes_per_s);
        }
    }
    for (auto& entry : all) {
        Traffic& traffic = entry.second;
        for_each_guaranteed(snapshot, [&](const Container& container) {
            if (!may_use(container, entry.first)) return;
            traffic.guaranteed_operations_per_s += operations_per_s(container, entry.first);
            if (const double percent = harm_percent(container, history); percent > traffic.most_harm_percent) {
                traffic.most_harm_percent = percent;
                traffic.most_harmed = &container;
            }
        });
    }
    return all;
}

void follow_usual_waits(const Snapshot& snapshot, const TrafficByDisk& disks, History& history) {
    std::erase_if(history.usual_waits,
                  [&](const auto& entry) { return entry.second.known_until_ms <= history.now_ms; });
    keep_present(history.usual_waits, snapshot);
    for_each_guaranteed(snapshot, [&](const Container& container) {
        if (!(container.contention.io_stall_percent > 0)) return;
        const bool is_undisturbed = std::ranges::none_of(
            disks, [&](const auto& entry) { return entry.second.is_loaded() && may_use(container, entry.first); });
        const double wait = wait_of(container);
        UsualWait& usual = history.usual_waits[container.instance];
        if (usual.percent_per_operation == 0 || usual.is_counted != is_counted(container))
            usual = {is_undisturbed ? wait : 0, 0, false, is_counted(container)};
        if (!is_undisturbed && wait >= usual.percent_per_operation) return;
        // One odd reading, such as from just before a job's traffic is counted, must not hide the harm that follows.
        const double bounded = std::min(wait, 2 * usual.percent_per_operation);
        usual.percent_per_operation = std::lerp(usual.percent_per_operation, bounded, is_undisturbed ? 0.2 : 0.05);
        usual.known_until_ms = history.now_ms + wait_known_for_ms;
    });
}

/// One step of the control of one disk. Each method returns why the limit has changed.
class Braking {
public:
    Braking(const Snapshot& snapshot, const std::string& disk, const Traffic& traffic, History& history)
        : snapshot_(snapshot), disk_(disk), traffic_(traffic), history_(history), brake_(history.brakes[disk]) {}

    std::string step() {
        const bool at_sample = is_sample(snapshot_.node.trigger);
        if (brake_.complainant != 0) {
            // The first sample after a cut may still hold some of the time before it.
            if (!at_sample || now_ms_ - brake_.harmed_ms < history_.sample_span_ms) return {};
            if (auto why = judge_cut(); !why.empty() || brake_.complainant != 0) return why;
        }
        const bool is_braked = brake_.limit_bytes_per_s > 0;
        const bool harms = traffic_.most_harmed != nullptr && traffic_.is_loaded();
        // Harm from a newcomer says nothing about the limit, which it is about to get.
        if (harms && is_braked && has_newcomer()) return {};
        const bool lasts = at_sample && std::exchange(brake_.saw_harm, harms);
        const bool is_untried = !is_braked || now_ms_ - brake_.raised_ms < 2 * history_.sample_span_ms;
        if (harms) return lasts || (is_untried && traffic_.most_harm_percent >= grave_harm_percent) ? cut() : "";
        return at_sample && is_braked ? give_back() : "";
    }

private:
    [[nodiscard]] bool has_newcomer() const {
        return std::ranges::any_of(traffic_.batch, [&](const auto& flow) {
            return flow.second->operations_per_s > 0 && !history_.disk_limits.contains(flow.first->instance);
        });
    }

    [[nodiscard]] bool has_recovered() const {
        return static_cast<double>(brake_.limit_bytes_per_s) >=
               static_cast<double>(brake_.harmful_bytes_per_s) * (safe_part - 0.02);
    }

    std::string cut() {
        const Container& harmed = *traffic_.most_harmed;
        const bool is_first = brake_.limit_bytes_per_s == 0;
        if (brake_.harmful_bytes_per_s > 0 && (is_first || has_recovered()))
            brake_.relapses = std::min(most_relapses, brake_.relapses + 1);
        if (brake_.harmful_bytes_per_s > 0 && is_first)
            brake_.relapses_after_release = std::min(most_relapses, brake_.relapses_after_release + 1);
        // Only a limited load that is measured over a whole sample shows its true rate.
        const double correction = is_first || !is_sample(snapshot_.node.trigger) ? traffic_.correction() : 1;
        brake_.harmful_bytes_per_s = std::llround(static_cast<double>(traffic_.typical_bytes_per_s()) * correction);
        if (!is_first) brake_.harmful_bytes_per_s = std::min(brake_.harmful_bytes_per_s, brake_.limit_bytes_per_s);
        set_limit(static_cast<double>(brake_.harmful_bytes_per_s) * (is_first ? first_cut : later_cut));
        brake_.busy_operations_per_s = traffic_.guaranteed_operations_per_s;
        brake_.has_helped = brake_.has_helped && !is_first;
        brake_.complainant = harmed.instance;
        brake_.wait_before = wait_of(harmed);
        brake_.samples_judged = 0;
        brake_.saw_harm = false;
        brake_.harmed_ms = brake_.felt_ms = brake_.needed_ms = now_ms_;
        return fmt::format("{} waits for the disk {:.0f}% of the time, while opportunistic work moves {}/s on {}",
                           name_or_short_id(harmed.profile->name, harmed.profile->id),
                           *harmed.contention.io_stall_percent, format_size(traffic_.batch_bytes_per_s), disk_);
    }

    std::string judge_cut() {
        const Container* complainant = nullptr;
        for_each_guaranteed(snapshot_, [&](const Container& one) {
            if (one.instance == brake_.complainant) complainant = &one;
        });
        const bool is_in_force = std::ranges::any_of(
            traffic_.batch, [&](const auto& flow) { return history_.is_slowed_on_disk(flow.first->instance); });
        const bool is_well = complainant == nullptr || harm_percent(*complainant, history_) == 0;
        if (is_well || traffic_.batch.empty() ||
            (is_in_force && wait_of(*complainant) * harmful_wait_ratio <= brake_.wait_before)) {
            brake_.complainant = 0;
            brake_.has_helped = brake_.has_helped || is_well;
            // While it was held up, it got through far less than it wanted.
            brake_.busy_operations_per_s = std::max(brake_.busy_operations_per_s, traffic_.guaranteed_operations_per_s);
            return {};
        }
        // A cut that is only simulated proves nothing.
        if (!is_in_force || ++brake_.samples_judged < samples_in_trial) return {};
        brake_.complainant = 0;
        history_.usual_waits[complainant->instance] = {std::max(wait_of(*complainant), brake_.wait_before),
                                                       now_ms_ + wait_known_for_ms, !brake_.has_helped,
                                                       is_counted(*complainant)};
        brake_.limit_bytes_per_s = brake_.has_helped ? brake_.harmful_bytes_per_s : 0;
        return fmt::format("slowing it did not help {}",
                           name_or_short_id(complainant->profile->name, complainant->profile->id));
    }

    std::string give_back() {
        const auto limit = static_cast<double>(brake_.limit_bytes_per_s);
        const auto harmful = static_cast<double>(brake_.harmful_bytes_per_s);
        if (traffic_.guaranteed_operations_per_s > brake_.busy_operations_per_s / 4) brake_.needed_ms = now_ms_;
        if (traffic_.fastest_bytes_per_s > brake_.limit_bytes_per_s / 2) brake_.felt_ms = now_ms_;
        const bool is_needed = now_ms_ - brake_.needed_ms < first_lull_ms << brake_.relapses_after_release;
        if (!is_needed || now_ms_ - brake_.felt_ms >= unfelt_after_ms) {
            brake_.limit_bytes_per_s = 0;
            return is_needed ? "it no longer feels the limit" : "guaranteed work hardly uses " + disk_ + " now";
        }
        if (brake_.felt_ms != now_ms_) return {};
        if (!has_recovered()) {
            set_limit(std::min(2 * limit, harmful * safe_part));
        } else if (now_ms_ - brake_.harmed_ms >= first_rest_ms << brake_.relapses) {
            set_limit(limit * (limit < harmful * 1.2 ? 1.05 : 1.25));
        } else {
            return {};
        }
        if (2 * limit > harmful * safe_part) brake_.raised_ms = now_ms_;
        return "guaranteed work is not held up on " + disk_;
    }

    void set_limit(double bytes_per_s) {
        brake_.limit_bytes_per_s = std::max(least_read_bytes_per_s, static_cast<std::int64_t>(bytes_per_s));
    }

    const Snapshot& snapshot_;
    const std::string& disk_;
    const Traffic& traffic_;
    History& history_;
    Brake& brake_;
    std::int64_t now_ms_ = history_.now_ms;
};

/// A limit of 0 is none.
void limit_device(const Container& container, const std::string& device, const std::string& disk,
                  std::int64_t bytes_per_s, const std::string& why, History& history, Plan& plan) {
    auto& limits = history.disk_limits[container.instance];
    DiskLimit& limit = limits[device];
    const auto before = std::exchange(limit.bytes_per_s, bytes_per_s);
    limit.disk = disk;
    if (bytes_per_s == 0) limits.erase(device);
    if (limits.empty()) history.disk_limits.erase(container.instance);
    if (before == bytes_per_s) return;

    const bool tightens = bytes_per_s > 0 && (before == 0 || bytes_per_s < before);
    Action& action =
        plan.actions.emplace_back(action_on(container, tightens ? Verb::throttle : Verb::release, Reason::disk));
    action.device = device;
    action.why = why;
    if (bytes_per_s == 0) return;
    action.disk_read_limit_bytes_per_s = bytes_per_s;
    action.disk_write_limit_bytes_per_s = std::max(bytes_per_s, least_write_bytes_per_s);
}

/// Brings the limits that containers have into line with their disks'.
void follow_brakes(const Snapshot& snapshot, const std::map<std::string, std::string>& reasons, History& history,
                   Plan& plan) {
    if (history.disk_limits.empty()) return;
    for (const Container& container : snapshot.containers) {
        const auto found = history.disk_limits.find(container.instance);
        if (found == history.disk_limits.end()) continue;
        for (const auto& [device, limit] : std::map(found->second)) {
            if (!may_be_victim(container, history)) {
                limit_device(container, device, limit.disk, 0, "it may no longer be preempted", history, plan);
            } else if (const auto why = reasons.find(limit.disk); why != reasons.end()) {
                limit_device(container, device, limit.disk, history.brakes.at(limit.disk).limit_bytes_per_s,
                             why->second, history, plan);
            }
        }
    }
}

std::vector<Instance> disk_users_to_watch(const Snapshot& snapshot) {
    if (std::ranges::none_of(snapshot.containers, [](const Container& one) { return is_preemptable(*one.profile); }))
        return {};
    std::vector<std::tuple<double, double, Instance>> users;
    for_each_guaranteed(snapshot, [&](const Container& one) {
        if (is_active(one)) users.emplace_back(-operations_per_s(one), -*one.usage.cpu_percent, one.instance);
    });
    std::ranges::sort(users);
    users.resize(std::min(users.size(), most_disk_users_watched));
    std::vector<Instance> instances(users.size());
    std::ranges::transform(users, instances.begin(), [](const auto& user) { return std::get<Instance>(user); });
    return instances;
}

}  // namespace

void plan_disks(const Snapshot& snapshot, History& history, Plan& plan) {
    const bool at_sample = is_sample(snapshot.node.trigger);
    plan.alert.disk_users = disk_users_to_watch(snapshot);
    if (at_sample) {
        keep_present(history.disk_limits, snapshot);
        keep_present(history.devices_limited, snapshot);
    }
    const TrafficByDisk disks = measure_traffic(snapshot, history);
    std::map<std::string, std::string> reasons;
    for (const auto& [disk, traffic] : disks) {
        const double least_percent = at_sample ? least_harm_percent : grave_harm_percent;
        if (!history.brakes.contains(disk) && (traffic.most_harm_percent < least_percent || !traffic.is_loaded()))
            continue;
        const std::string why = Braking(snapshot, disk, traffic, history).step();
        if (!why.empty()) reasons[disk] = why;
        const auto limit_bytes_per_s = history.brakes.at(disk).limit_bytes_per_s;
        for (const auto& [container, use] : traffic.batch) {
            if (limit_bytes_per_s == 0 || use->operations_per_s == 0) continue;
            limit_device(*container, use->device, disk, limit_bytes_per_s,
                         why.empty() ? "opportunistic work is being slowed on " + disk : why, history, plan);
        }
    }
    follow_brakes(snapshot, reasons, history, plan);
    if (!at_sample) return;
    follow_usual_waits(snapshot, disks, history);
    std::erase_if(history.brakes, [&](const auto& entry) {
        const Brake& brake = entry.second;
        return brake.limit_bytes_per_s == 0 && !brake.saw_harm &&
               (brake.harmful_bytes_per_s == 0 || history.now_ms - brake.harmed_ms > relapse_within_ms);
    });
}

void note_disk_outcome(const Action& action, bool succeeded, History& history) {
    if (!succeeded || history.endings.contains(action.instance)) return;
    auto& devices = history.devices_limited[action.instance];
    devices.erase(action.device);
    if (action.disk_read_limit_bytes_per_s) devices.insert(action.device);
    if (devices.empty()) history.devices_limited.erase(action.instance);
}

}  // namespace cgwarden::policy
