#include "policy/admission.hpp"

#include "policy/endings.hpp"
#include "policy/load.hpp"
#include "policy/queues/round.hpp"
#include "policy/room.hpp"
#include "policy/victims.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace cgwarden::policy {
namespace {

using Kind = Verdict::Kind;

/// The node's books, kept up to date through one batch of grants.
class Books {
public:
    Books(const Snapshot& snapshot, const Bookings& bookings, const Settings& settings, const History& history)
        : snapshot_(snapshot),
          settings_(settings),
          history_(history),
          usages_(measure_queues(snapshot, bookings.demands, settings, history)),
          measured_(snapshot, bookings, settings, history) {
        free_bytes_ = unbooked_bytes(usages_, snapshot.node);
        for (const Container& container : snapshot.containers)
            dying_bytes_ += is_credited(container, history) ? allocated_bytes(container) : 0;
    }

    /// The most that the demand could be granted now.
    [[nodiscard]] std::int64_t room_bytes(const Demand& demand) const {
        return std::max(
            {std::int64_t{0}, std::min(free_bytes_, measured_.safe_bytes(demand)), measured_.slack_bytes(demand)});
    }

    [[nodiscard]] std::string describe_room(const Demand& demand) const {
        const Pool* pool = measured_.safe_bytes(demand) < free_bytes_ ? measured_.tightest_pool(demand) : nullptr;
        return fmt::format("{} has room for {} MiB", pool != nullptr ? "the pool " + pool->cgroup : "the node",
                           room_bytes(demand) / mebibyte);
    }

    /// Takes the demand's room off the node and off its queues.
    void book(const Demand& demand) {
        free_bytes_ -= demand.total_bytes();
        measured_.book(demand);
        const auto leaf = leaf_of(demand);
        if (leaf) held_bytes_in(*leaf)[demand.user] += demand.total_bytes();
        for (auto index = leaf.value_or(0); index != 0; index = tree()[index].parent)
            usages_.queues[index].used_bytes += demand.total_bytes();
    }

    /// Checks the maximums on the way from the demand's queue to the root.
    [[nodiscard]] Verdict check_limits(const Demand& demand) {
        const auto bytes = demand.total_bytes();
        if (bytes > snapshot_.node.memory_capacity_bytes) {
            return {Kind::never,
                    fmt::format("the whole node has {} MiB", snapshot_.node.memory_capacity_bytes / mebibyte)};
        }
        if (const Pool* pool = measured_.smallest_pool(demand);
            pool != nullptr && bytes > pool->memory_capacity_bytes) {
            return {Kind::never,
                    fmt::format("the whole pool {} has {} MiB", pool->cgroup, pool->memory_capacity_bytes / mebibyte)};
        }
        const auto leaf = leaf_of(demand);
        if (!leaf) return {};
        Verdict verdict;
        const auto check = [&](std::int64_t held_bytes, std::int64_t most_bytes, const std::string& holder) {
            if (held_bytes + bytes <= most_bytes || verdict.kind == Kind::never) return;
            verdict = {
                bytes > most_bytes ? Kind::never : Kind::wait,
                fmt::format("{} holds {} of at most {} MiB", holder, held_bytes / mebibyte, most_bytes / mebibyte)};
        };
        for (auto index = *leaf; index != 0; index = tree()[index].parent) {
            check(usages_.queues[index].used_bytes, usages_.queues[index].maximum_bytes, "queue " + tree()[index].path);
        }
        if (tree()[*leaf].user_limit_factor) {
            check(held_bytes_in(*leaf)[demand.user], user_ceiling_bytes(tree()[*leaf], usages_.queues[*leaf]),
                  "the user");
        }
        return verdict;
    }

    /// Lower goes first: guaranteed work, the emptiest queue, a user under their limit, the highest priority.
    [[nodiscard]] auto precedence(const Demand& demand) {
        double fullness = 1;
        bool over_user_limit = false;
        if (const auto leaf = leaf_of(demand)) {
            const QueueUsage& usage = usages_.queues[*leaf];
            fullness = static_cast<double>(usage.used_bytes) /
                       static_cast<double>(std::max<std::int64_t>(1, usage.guarantee_bytes));
            over_user_limit = settings_.queue_preemption.within_queue.order == QueueOrder::userlimit_first &&
                              held_bytes_in(*leaf)[demand.user] >=
                                  user_limit_bytes(tree()[*leaf], usage, held_bytes_in(*leaf).size(), settings_);
        }
        // Room won back for a starved queue must not go to the queue that lost it, whatever the class.
        return std::tuple(fullness > 1, demand.service_class, fullness, over_user_limit, -demand.priority);
    }

    [[nodiscard]] bool could_win_from_queues(const Demand& demand) {
        const auto leaf = leaf_of(demand);
        if (!leaf || usages_.queues[*leaf].used_bytes + demand.total_bytes() > usages_.queues[*leaf].guarantee_bytes)
            return false;
        if (!yieldable_bytes_) {
            yieldable_bytes_ = 0;
            for (std::size_t other = 0; other < tree().size(); ++other) {
                if (tree()[other].children.empty())
                    *yieldable_bytes_ += yieldable_bytes(other, usages_, settings_, history_);
            }
        }
        return demand.total_bytes() <= free_bytes_ + *yieldable_bytes_;
    }

    /// What the demand still lacks once the dying have gone.
    [[nodiscard]] std::int64_t shortfall_bytes(const Demand& demand) const {
        return demand.total_bytes() - free_bytes_ - dying_bytes_;
    }

    /// Who has to go for a demand that falls short. Nobody, unless that would be enough.
    [[nodiscard]] Candidates victims_for(const Demand& demand) {
        const auto need_bytes = static_cast<double>(shortfall_bytes(demand));
        if (demand.service_class != Class::guaranteed || need_bytes <= 0 ||
            demand.total_bytes() > measured_.safe_bytes(demand))
            return {};
        const auto leaf = leaf_of(demand);
        Candidates front;
        double gain_bytes = 0;
        for (const auto& [candidate, victim_leaf] : displaceable()) {
            // Other queues' work is for the fairness rounds.
            if (victim_leaf && leaf && (leaf != victim_leaf || settings_.queue_preemption.within_queue.enabled))
                continue;
            if (demand.wait_ms > 0 && demand.wait_ms < ending_takes_ms(settings_, *candidate.container->profile))
                continue;
            front.push_back(candidate);
            gain_bytes += candidate.gain;
            if (gain_bytes >= need_bytes) return pick_victims(front, need_bytes);
        }
        return {};
    }

    void note_ending(const Container& victim) {
        dying_bytes_ += allocated_bytes(victim);
        auto& line = displaceable();
        line.erase(std::ranges::find(line, &victim, [](const Placed& placed) { return placed.candidate.container; }));
    }

private:
    struct Placed {
        Candidate candidate;
        std::optional<std::size_t> victim_leaf;
    };

    [[nodiscard]] const std::vector<Queue>& tree() const { return settings_.queues.all(); }
    [[nodiscard]] std::optional<std::size_t> leaf_of(const Demand& demand) const {
        return settings_.queues.find_leaf(demand.queue);
    }

    // These two are worked out once, since hundreds may wait beside thousands of containers.

    std::vector<Placed>& displaceable() {
        if (displaceable_) return *displaceable_;
        const auto weigh = [](const Container& container) {
            const auto bytes = allocated_bytes(container);
            return Candidate{&container, static_cast<double>(bytes),
                             static_cast<double>(used_bytes(container) - bytes)};
        };
        displaceable_.emplace();
        for (const Candidate& candidate : line_up(snapshot_, history_, weigh)) {
            const auto victim_leaf = settings_.queues.find_leaf(candidate.container->profile->queue);
            if (!victim_leaf || tree()[*victim_leaf].preemptable) displaceable_->push_back({candidate, victim_leaf});
        }
        return *displaceable_;
    }

    BytesByUser& held_bytes_in(std::size_t leaf) {
        const auto [entry, is_new] = held_bytes_.try_emplace(leaf);
        if (is_new) entry->second = held_by_users(usages_.queues[leaf]);
        return entry->second;
    }

    const Snapshot& snapshot_;
    const Settings& settings_;
    const History& history_;
    QueueUsages usages_;
    MeasuredRoom measured_;
    std::int64_t free_bytes_ = 0;
    std::int64_t dying_bytes_ = 0;
    Count yieldable_bytes_;
    std::optional<std::vector<Placed>> displaceable_;
    std::map<std::size_t, BytesByUser> held_bytes_;
};

/// The waiting demands' indexes, in the order in which they are served.
std::vector<std::size_t> waiting_line(const std::vector<Demand>& demands, Books& books) {
    std::vector<std::pair<decltype(books.precedence({})), std::size_t>> places;
    for (std::size_t index = 0; index < demands.size(); ++index) {
        if (!demands[index].granted) places.emplace_back(books.precedence(demands[index]), index);
    }
    std::sort(places.begin(), places.end());
    std::vector<std::size_t> line;
    line.reserve(places.size());
    for (const auto& place : places) line.push_back(place.second);
    return line;
}

/// A caller who is about to give up holds nobody back.
bool keeps_its_place(const Demand& demand) { return demand.wait_ms != 0; }

}  // namespace

std::vector<Verdict> judge_demands(const Snapshot& snapshot, const Bookings& bookings, const Settings& settings,
                                   const History& history) {
    std::vector<Verdict> verdicts(bookings.demands.size());
    // Grants are real in observe mode too, so simulated endings free nothing.
    History real;
    real.endings = history.endings;
    real.signals_sent = history.signals_sent;
    real.pauses_in_force = history.pauses_in_force;
    std::erase_if(real.endings, [](const auto& entry) { return entry.second.simulated; });
    Books books(snapshot, bookings, settings, real);

    std::int64_t kept_bytes = 0;
    for (const auto index : waiting_line(bookings.demands, books)) {
        const Demand& demand = bookings.demands[index];
        Verdict& verdict = verdicts[index] = books.check_limits(demand);
        if (verdict.kind != Kind::grant) continue;

        if (demand.total_bytes() > books.room_bytes(demand)) {
            verdict = {Kind::wait, books.describe_room(demand), books.could_win_from_queues(demand)};
            if (kept_bytes > 0)
                verdict.why_not += fmt::format(", with {} MiB kept for those ahead in line", kept_bytes / mebibyte);
            if (!keeps_its_place(demand)) {
                if (!books.victims_for(demand).empty())
                    verdict.why_not +=
                        fmt::format("; preemption can make room for a caller who waits over {:g} s",
                                    static_cast<double>(ending_takes_ms(settings) + settings.interval_ms) / 1000);
                continue;
            }
            if (!demand.is_dry_run) kept_bytes += demand.total_bytes();
        }
        if (!demand.is_dry_run) books.book(demand);
    }
    return verdicts;
}

Count room_beyond_demands_bytes(const Snapshot& snapshot, const Settings& settings, const History& history) {
    const Bookings& bookings = history.bookings;
    if (std::ranges::all_of(bookings.demands, &Demand::granted)) return {};
    Books books(snapshot, bookings, settings, history);
    Count room_bytes;
    for (const auto index : waiting_line(bookings.demands, books)) {
        const Demand& demand = bookings.demands[index];
        if (books.check_limits(demand).kind != Kind::grant) continue;
        if (books.shortfall_bytes(demand) > 0) break;
        room_bytes = -books.shortfall_bytes(demand);
        books.book(demand);
    }
    return room_bytes;
}

void plan_room_for_guaranteed(const Snapshot& snapshot, const Settings& settings, History& history, Plan& plan) {
    const auto may_displace = [](const Demand& demand) {
        return !demand.granted && demand.service_class == Class::guaranteed;
    };
    const Bookings& bookings = history.bookings;
    if (std::ranges::none_of(bookings.demands, may_displace)) return;
    Books books(snapshot, bookings, settings, history);
    for (const auto index : waiting_line(bookings.demands, books)) {
        const Demand& demand = bookings.demands[index];
        if (books.check_limits(demand).kind != Kind::grant) continue;
        const auto need_bytes = books.shortfall_bytes(demand);
        for (const Candidate& victim : keeps_its_place(demand) ? books.victims_for(demand) : Candidates{}) {
            Action& action = begin_ending(*victim.container, Reason::memory, snapshot, settings, history, plan);
            action.memory_needed_bytes = need_bytes;
            action.why = fmt::format("guaranteed work waits for {} MiB", demand.total_bytes() / mebibyte);
            books.note_ending(*victim.container);
        }
        books.book(demand);
    }
}

}  // namespace cgwarden::policy
