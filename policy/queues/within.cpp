#include "policy/queues/within.hpp"

#include "policy/load.hpp"

#include <algorithm>
#include <unordered_map>

namespace cgwarden::policy {
namespace {

/// All figures leave out what is never taken.
struct User {
    std::int64_t limit_bytes = 0;
    std::int64_t held_bytes = 0;
    std::int64_t ideal_bytes = 0;
    std::int64_t given_bytes = 0;

    [[nodiscard]] std::int64_t over_limit_bytes() const { return held_bytes - limit_bytes; }
};

struct Party {
    App* app;
    User* user;
    std::int64_t ideal_bytes = 0;
    std::int64_t offer_bytes = 0;
    bool gives = false;
};

class Contest {
public:
    Contest(const Queue& queue, const QueueUsage& usage, std::vector<App>& apps, const Settings& settings)
        : settings_(settings.queue_preemption),
          userlimit_first_(settings_.within_queue.order == QueueOrder::userlimit_first) {
        for (App& app : apps) {
            User& user = users_[app.user];
            user.limit_bytes -= app.fixed_bytes;
            user.held_bytes += app.movable_bytes;
            parties_.push_back({&app, &user});
        }
        const auto limit_bytes = user_limit_bytes(queue, usage, users_.size(), settings);
        for (auto& [name, user] : users_) user.limit_bytes += limit_bytes;
    }

    /// Deals out what the queue holds, the most important app first.
    void compute_ideals(std::int64_t on_its_way_bytes) {
        std::int64_t pool_bytes = on_its_way_bytes;
        for (const Party& party : parties_) pool_bytes += party.app->movable_bytes;
        for (Party& party : parties_) {
            const auto wanted_bytes = party.app->movable_bytes + party.app->pending_bytes;
            party.ideal_bytes = std::max<std::int64_t>(
                0, std::min({pool_bytes, wanted_bytes, party.user->limit_bytes - party.user->ideal_bytes}));
            party.user->ideal_bytes += party.ideal_bytes;
            pool_bytes -= party.ideal_bytes;
        }
    }

    /// The least important apps offer what they hold above their ideal.
    void collect_offers(std::int64_t budget_bytes) {
        const auto slack_bytes = userlimit_first_ ? settings_.minimum_allocation_bytes : 0;
        for (auto party = parties_.rbegin(); party != parties_.rend() && budget_bytes > 0; ++party) {
            party->offer_bytes =
                std::clamp<std::int64_t>(party->app->movable_bytes - party->ideal_bytes - slack_bytes, 0, budget_bytes);
            budget_bytes -= party->offer_bytes;
            if (party->offer_bytes > 0) givers_.push_back(&*party);
        }
    }

    /// Returns how much changes hands. Room that is already on its way goes to the neediest first.
    std::int64_t match_needs(std::int64_t on_its_way_bytes) {
        std::int64_t total_bytes = 0;
        for (const Party& taker : parties_) {
            auto need_bytes = std::max<std::int64_t>(0, taker.ideal_bytes - taker.app->movable_bytes);
            const auto covered_bytes = std::min(need_bytes, on_its_way_bytes);
            on_its_way_bytes -= covered_bytes;
            need_bytes -= covered_bytes;
            if (need_bytes == 0) continue;
            for (Party* giver : givers_) {
                const auto bytes = std::min(need_bytes, may_take_bytes(taker, *giver));
                if (bytes <= 0) continue;
                giver->gives = true;
                giver->offer_bytes -= bytes;
                giver->user->given_bytes += bytes;
                total_bytes += bytes;
                need_bytes -= bytes;
                if (need_bytes == 0) break;
            }
            std::erase_if(givers_, [](const Party* giver) { return giver->offer_bytes == 0; });
        }
        return total_bytes;
    }

    std::vector<const Container*> take(std::int64_t total_bytes, RoundBudget& budget) {
        std::vector<const Container*> victims;
        for (auto party = parties_.rbegin(); party != parties_.rend(); ++party) {
            App& app = *party->app;
            while (party->gives && total_bytes > 0 && !app.movable.empty() &&
                   !must_skip(*app.movable.back(), *party->user)) {
                const Container* next = app.give_up_next();
                if (!budget.allows(*next)) continue;
                budget.spend(*next);
                total_bytes -= allocated_bytes(*next);
                party->user->held_bytes -= allocated_bytes(*next);
                victims.push_back(next);
            }
        }
        return victims;
    }

private:
    [[nodiscard]] std::int64_t may_take_bytes(const Party& taker, const Party& giver) const {
        const bool outranks = taker.app->priority > giver.app->priority;
        if (taker.user == giver.user) return outranks ? giver.offer_bytes : 0;
        const auto fair_bytes = std::min(giver.offer_bytes, giver.user->over_limit_bytes() - giver.user->given_bytes);
        if (userlimit_first_ || taker.app->priority == giver.app->priority) return fair_bytes;
        return outranks ? giver.offer_bytes : 0;
    }

    /// Taking a user down to their limit would only have them ask for the room back.
    [[nodiscard]] bool must_skip(const Container& container, const User& user) const {
        return userlimit_first_ && users_.size() > 1 && user.over_limit_bytes() > 0 &&
               user.over_limit_bytes() <= allocated_bytes(container);
    }

    const QueuePreemptionSettings& settings_;
    bool userlimit_first_;
    std::unordered_map<std::string_view, User> users_;
    std::vector<Party> parties_;
    std::vector<Party*> givers_;
};

}  // namespace

std::vector<const Container*> victims_within(const Queue& queue, const QueueUsage& usage, std::vector<App>& apps,
                                             Leaving leaving, const Settings& settings, RoundBudget& budget) {
    const WithinQueueSettings& within = settings.queue_preemption.within_queue;
    if (apps.size() < 2 || usage.used_bytes < portion_bytes(usage.guarantee_bytes, within.minimum_threshold)) return {};

    Contest contest(queue, usage, apps, settings);
    contest.compute_ideals(leaving.dying_bytes);
    const auto allowance_bytes = portion_bytes(usage.guarantee_bytes, within.max_limit) - leaving.owed_bytes;
    contest.collect_offers(std::min(allowance_bytes, budget.left_bytes()));
    return contest.take(contest.match_needs(leaving.dying_bytes), budget);
}

}  // namespace cgwarden::policy
