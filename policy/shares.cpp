#include "policy/shares.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace cgwarden::policy {
namespace {

/// The children of one cgroup: weights only compare within it.
struct Family {
    const Branch* branch = nullptr;
    Family* parent = nullptr;
    double largest_cores = 0;
    std::int64_t total_weight = 0;

    /// The cores that the weights assure to a child when everything is busy.
    [[nodiscard]] Real assured_cores(Count weight, double host_cores) const {
        if (branch == nullptr || !weight || total_weight == 0) return {};
        const Real cores = parent == nullptr ? host_cores : parent->assured_cores(branch->cpu_weight, host_cores);
        return cores ? *cores * static_cast<double>(*weight) / static_cast<double>(total_weight) : cores;
    }
};

class Families {
public:
    explicit Families(const Snapshot& snapshot) : snapshot_(snapshot) {}

    Family& at(std::string_view path) {
        const auto [entry, is_new] = by_path_.try_emplace(path);
        Family& family = entry->second;
        const auto branch = is_new ? snapshot_.branches.find(path) : snapshot_.branches.end();
        if (branch == snapshot_.branches.end()) return family;
        family.branch = &branch->second;
        family.total_weight = branch->second.rival_weight;
        if (path.empty()) return family;
        family.parent = &at(parent_path(path));
        family.parent->total_weight += branch->second.cpu_weight.value_or(0);
        return family;
    }

private:
    const Snapshot& snapshot_;
    std::unordered_map<std::string_view, Family> by_path_;
};

Share share_by_itself(const Container& container, const Node& node, const ShareSettings& settings) {
    const Profile& profile = *container.profile;
    Share share;
    if (profile.memory_request_bytes) share.cores_entitled = cores_entitled(*profile.memory_request_bytes, settings);
    share.vcores = profile.declared_vcores ? profile.declared_vcores : share.cores_entitled;
    if (const auto percent = container.usage.cpu_percent) {
        share.cpu_percent_of_node = *percent / node.cores;
        share.vcores_used = *percent / 100 * node.vcores / node.cores;
    }
    return share;
}

bool takes_weight(const Container& container) {
    return container.profile->cpu_weight_managed && container.profile->certainty == Certainty::settled;
}

}  // namespace

double cores_entitled(std::int64_t request_bytes, const ShareSettings& settings) {
    auto counted_bytes = std::max(request_bytes, settings.min_memory_bytes);
    if (settings.max_memory_bytes) counted_bytes = std::min(counted_bytes, *settings.max_memory_bytes);
    return static_cast<double>(counted_bytes) / static_cast<double>(settings.memory_per_core_bytes);
}

std::int64_t weight_for(double cores, double largest_sibling_cores) {
    const double per_core = std::min<double>(weight_per_core, highest_weight / std::max(largest_sibling_cores, 1.0));
    return std::clamp<std::int64_t>(std::llround(cores * per_core), lowest_weight, highest_weight);
}

void assign_shares(Snapshot& snapshot, const ShareSettings& settings) {
    Families families(snapshot);
    std::vector<const Family*> family_of;
    family_of.reserve(snapshot.containers.size());
    for (Container& container : snapshot.containers) {
        container.share = share_by_itself(container, snapshot.node, settings);
        Family& family = families.at(parent_path(container.profile->cgroup));
        family_of.push_back(&family);
        family.total_weight += container.profile->cpu_weight.value_or(0);
        if (takes_weight(container) && container.profile->service_class == Class::guaranteed) {
            family.largest_cores = std::max(family.largest_cores, container.share.cores_entitled.value_or(0));
        }
    }
    for (std::size_t index = 0; index < family_of.size(); ++index) {
        Container& container = snapshot.containers[index];
        const Profile& profile = *container.profile;
        Share& share = container.share;
        share.cores_guaranteed = family_of[index]->assured_cores(profile.cpu_weight, snapshot.node.host_cores);
        if (share.cores_guaranteed && container.cpu_quota_cores) {
            share.cores_guaranteed = std::min(*share.cores_guaranteed, *container.cpu_quota_cores);
        }
        if (!takes_weight(container)) continue;
        if (profile.service_class == Class::opportunistic) {
            share.cpu_weight_target = lowest_weight;
        } else if (share.cores_entitled) {
            share.cpu_weight_target = weight_for(*share.cores_entitled, family_of[index]->largest_cores);
        }
    }
}

void plan_weights(const Snapshot& snapshot, History& history, Plan& plan) {
    std::map<Instance, WeightOffer> still_open;
    for (const Container& container : snapshot.containers) {
        const auto target = container.share.cpu_weight_target;
        const auto weight = container.profile->cpu_weight;
        if (!target || !weight || target == weight || history.endings.contains(container.instance)) continue;

        const WeightOffer offer{*target, *weight};
        auto earlier = history.weight_offers.extract(container.instance);
        if (earlier && earlier.mapped() == offer) {
            still_open.insert(std::move(earlier));
            continue;
        }
        still_open[container.instance] = offer;
        Action& action = plan.actions.emplace_back(action_on(container, Verb::set_weight, Reason::shares));
        action.cpu_weight_target = target;
        action.why = container.profile->service_class == Class::opportunistic
                         ? "opportunistic work gets the lowest weight"
                         : fmt::format("its request is worth {:.3g} cores", container.share.cores_entitled.value_or(0));
    }
    history.weight_offers = std::move(still_open);
}

}  // namespace cgwarden::policy
