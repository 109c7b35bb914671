#include "policy/ranks.hpp"

#include "policy/cache.hpp"
#include "policy/format_size.hpp"
#include "policy/overview.hpp"
#include "policy/shares.hpp"
#include "policy/victims.hpp"

#include <fmt/format.h>

#include <unordered_map>

namespace cgwarden::policy {
namespace {

/// Jobs come and go, and services need not be ranked anew for each.
constexpr std::int64_t protection_lingers_ms = 600'000;
constexpr std::int64_t least_protected_bytes = 16 * mebibyte;

/// All that is in one cgroup, at any depth.
struct Contents {
    const Container* itself = nullptr;
    std::int64_t protected_bytes = 0;
    std::int64_t claimed_bytes = 0;  ///< The part of that which is charged to somebody.
    bool has_batch = false;
    bool may_yield = true;
};

bool is_closed(std::string_view path, const Snapshot& snapshot) {
    const auto branch = snapshot.branches.find(path);
    return !path.empty() && branch != snapshot.branches.end() && branch->second.holds_only_containers;
}

/// A little over a figure that keeps moving, and the earlier value for as long as that is still near.
std::int64_t steady_above(std::int64_t bytes, std::int64_t earlier_bytes) {
    const auto slack_bytes = bytes / 50 + 2 * mebibyte;
    if (bytes == 0 || (earlier_bytes >= bytes && earlier_bytes <= bytes + 2 * slack_bytes))
        return bytes == 0 ? 0 : earlier_bytes;
    return (bytes + slack_bytes) / mebibyte * mebibyte;
}

class Ranker {
public:
    Ranker(const Snapshot& snapshot, const History& history, bool protects) : snapshot_(snapshot), history_(history) {
        for (const Container& container : snapshot.containers) {
            if (container.profile->service_class == Class::opportunistic) add_batch(container);
        }
        for_each_guaranteed(snapshot, [&](const Container& container) { add_guaranteed(container, protects); });
    }

    [[nodiscard]] decltype(History::ranks) ranks() const {
        decltype(History::ranks) all;
        for (const auto& [path, contents] : by_path_) {
            const Rank rank{low_bytes(path, contents), yields(path, contents),
                            contents.itself != nullptr && contents.itself->profile->is_counted};
            if (rank.memory_low_bytes > 0 || rank.yields) all.emplace(path, rank);
        }
        return all;
    }

    [[nodiscard]] const Container* container_at(std::string_view path) const {
        const auto found = by_path_.find(path);
        return found == by_path_.end() ? nullptr : found->second.itself;
    }

private:
    void add_batch(const Container& container) {
        const Profile& profile = *container.profile;
        // kubelet ranks its own branches, and a killed container has to run in order to exit.
        const auto ending = history_.endings.find(container.instance);
        bool may_yield = is_preemptable(profile) && profile.qos.empty() &&
                         (ending == history_.endings.end() || !ending->second.killed_ms);
        for (auto path = parent_path(profile.cgroup); !path.empty(); path = parent_path(path)) {
            may_yield = may_yield && is_closed(path, snapshot_);
            Contents& contents = by_path_[path];
            contents.has_batch = true;
            contents.may_yield = contents.may_yield && may_yield &&
                                 !(profile.cpu_weight_on_parent && path == parent_path(profile.cgroup));
        }
    }

    void add_guaranteed(const Container& container, bool protects) {
        const auto bytes = protects ? protection_bytes(container) : 0;
        std::string_view path = container.profile->cgroup;
        if (protects) by_path_[path].itself = &container;
        for (path = protects ? path : parent_path(path); !path.empty(); path = parent_path(path)) {
            Contents& contents = by_path_[path];
            contents.may_yield = false;
            contents.protected_bytes += bytes;
            contents.claimed_bytes += std::min(bytes, container.usage.memory_usage_bytes.value_or(0));
        }
    }

    /// Its request, or what it is known to need if that is more.
    [[nodiscard]] std::int64_t protection_bytes(const Container& container) const {
        const Profile& profile = *container.profile;
        if (profile.memory_low_chosen_bytes) return *profile.memory_low_chosen_bytes;
        if (!container.usage.memory_usage_bytes || profile.certainty == Certainty::pending) return 0;
        // A small service is listed only while it is busy, and its rank would come and go with that.
        if (!profile.is_counted && !holds_much_memory(container.usage, snapshot_.node)) return 0;
        const auto request_bytes = profile.memory_request_bytes.value_or(0) / mebibyte * mebibyte;
        const auto cache_bytes = weigh_cache(container, history_).in_use_bytes;
        // With no swap, nothing but cache can be taken from it.
        const auto needed_bytes = cache_bytes > 0 || snapshot_.node.has_swap ? used_bytes(container) + cache_bytes : 0;
        return needed_bytes <= std::max(request_bytes, least_protected_bytes)
                   ? request_bytes
                   : steady_above(needed_bytes, earlier_low_bytes(profile.cgroup));
    }

    [[nodiscard]] std::int64_t earlier_low_bytes(std::string_view path) const {
        const auto rank = history_.ranks.find(path);
        return rank == history_.ranks.end() ? 0 : rank->second.memory_low_bytes;
    }

    [[nodiscard]] std::int64_t low_bytes(std::string_view path, const Contents& contents) const {
        if (contents.itself != nullptr && contents.itself->profile->memory_low_chosen_bytes) return 0;
        // The kernel hands a parent's unclaimed protection to all of its children, batch work included.
        return contents.has_batch ? steady_above(contents.claimed_bytes, earlier_low_bytes(path))
                                  : contents.protected_bytes;
    }

    /// Only the highest of the branches that hold nothing but batch work has anything to yield to.
    [[nodiscard]] bool yields(std::string_view path, const Contents& contents) const {
        if (!contents.may_yield) return false;
        const auto parent = by_path_.find(parent_path(path));
        return (parent == by_path_.end() || !parent->second.may_yield) &&
               snapshot_.branches.find(path)->second.cpu_weight_managed;
    }

    const Snapshot& snapshot_;
    const History& history_;
    std::unordered_map<std::string_view, Contents> by_path_;
};

void add_rank_actions(const std::string& path, const Container* container, const Rank& before, const Rank& after,
                      Plan& plan) {
    const auto add = [&](Reason reason) -> Action& {
        Action& action =
            plan.actions.emplace_back(container != nullptr ? action_on(*container, Verb::rank, reason) : Action{});
        action.verb = Verb::rank;
        action.reason = reason;
        action.cgroup = path;
        return action;
    };
    if (before.yields != after.yields) {
        Action& action = add(Reason::cpu);
        action.cpu_weight_target = after.yields ? lowest_weight : default_weight;
        action.why = after.yields ? "it holds nothing but opportunistic work" : "it is no longer to yield";
    }
    // What was set on a container is undone when that goes.
    if (before.memory_low_bytes == after.memory_low_bytes || (before.is_container && container == nullptr)) return;
    Action& action = add(Reason::memory);
    action.memory_low_bytes = after.memory_low_bytes;
    action.why = after.memory_low_bytes == 0 ? "nothing in it needs protection from opportunistic work"
                                             : fmt::format("{} of guaranteed work in it is to be reclaimed last",
                                                           format_size(after.memory_low_bytes));
}

}  // namespace

void plan_ranks(const Snapshot& snapshot, History& history, Plan& plan) {
    const bool at_sample = is_sample(snapshot.node.trigger);
    const auto does = [&](Verb verb) { return std::ranges::count(plan.actions, verb, &Action::verb) > 0; };
    // Between samples there are two things that cannot wait: a kill in a branch that yields, and the first job.
    const bool may_be_first = history.batch_seen_ms < history.sampled_ms && !does(Verb::terminate);
    if (!at_sample &&
        !(does(Verb::kill) ? std::ranges::any_of(history.ranks, [](const auto& rank) { return rank.second.yields; })
                           : may_be_first))
        return;
    const bool has_batch =
        std::ranges::any_of(snapshot.containers, [](const Container& one) { return is_preemptable(*one.profile); });
    if (!has_batch && (history.ranks.empty() || !at_sample)) return;

    const bool had_batch = history.batch_seen_ms > history.now_ms - protection_lingers_ms;
    const Ranker ranker(snapshot, history, snapshot.node.has_memory_low && (has_batch || had_batch));
    auto ranks = ranker.ranks();
    const auto actions_before = plan.actions.size();
    // Parents come first, so a container's protection counts from the moment that it is set.
    for (const auto& [path, rank] : ranks) {
        const auto earlier = history.ranks.find(path);
        add_rank_actions(path, ranker.container_at(path), earlier == history.ranks.end() ? Rank{} : earlier->second,
                         rank, plan);
    }
    for (const auto& [path, rank] : history.ranks) {
        if (!ranks.contains(path)) add_rank_actions(path, ranker.container_at(path), rank, {}, plan);
    }
    // A look that does nothing is not recorded, so it must leave no trace.
    if (!at_sample && plan.actions.size() == actions_before) return;
    history.ranks = std::move(ranks);
    if (has_batch) history.batch_seen_ms = history.now_ms;
}

std::set<std::string_view> closed_branches_above_batch(const Snapshot& snapshot) {
    std::set<std::string_view> paths;
    for (const Container& job : snapshot.containers) {
        if (!is_preemptable(*job.profile) || !job.profile->qos.empty()) continue;
        auto path = parent_path(job.profile->cgroup);
        while (is_closed(path, snapshot) && paths.insert(path).second) path = parent_path(path);
    }
    return paths;
}

std::optional<std::string_view> yields_within(const Container& batch, const History& history) {
    const Profile& profile = *batch.profile;
    for (auto path = parent_path(profile.cgroup); !path.empty(); path = parent_path(path)) {
        const auto rank = history.ranks.find(path);
        if (rank != history.ranks.end() && rank->second.yields) return parent_path(path);
    }
    return profile.cpu_weight == lowest_weight ? std::optional(weight_parent(profile)) : std::nullopt;
}

}  // namespace cgwarden::policy
