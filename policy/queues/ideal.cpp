#include "policy/queues/ideal.hpp"

#include <algorithm>

namespace cgwarden::policy {
namespace {

/// The demand that may take room from other queues, up to what each user may hold.
std::int64_t servable_bytes(const Queue& queue, const QueueUsage& usage) {
    if (usage.pending_bytes == 0) return 0;
    BytesByUser pending;
    for (const Demand* demand : usage.demands) {
        if (!demand->granted && demand->takes_from_queues) pending[demand->user] += demand->total_bytes();
    }
    std::int64_t bytes = 0;
    for (const auto& [user, held_bytes] : held_by_users(usage))
        bytes += std::clamp<std::int64_t>(user_ceiling_bytes(queue, usage) - held_bytes, 0, pending[user]);
    return bytes;
}

struct Claim {
    Ideal* ideal;
    double weight;
    std::int64_t ceiling_bytes;

    [[nodiscard]] double level_at(std::int64_t bytes) const { return static_cast<double>(bytes) / weight; }
    [[nodiscard]] std::int64_t bytes_at(double level) const {
        return static_cast<std::int64_t>(
            std::clamp(level * weight, static_cast<double>(ideal->bytes), static_cast<double>(ceiling_bytes)));
    }
};

/// Raises the lowest claims together, in proportion to their weights, until the pool is dry. Returns the rest.
std::int64_t fill(const std::vector<Claim>& claims, std::int64_t pool_bytes) {
    if (pool_bytes <= 0) return 0;
    const auto cost_bytes = [&](double level) {
        std::int64_t bytes = 0;
        for (const Claim& claim : claims) bytes += claim.bytes_at(level) - claim.ideal->bytes;
        return bytes;
    };
    double affordable = 0;
    double too_high = 0;
    for (const Claim& claim : claims) too_high = std::max(too_high, 2 * claim.level_at(claim.ceiling_bytes));
    if (cost_bytes(too_high) <= pool_bytes) affordable = too_high;
    for (int halving = 0; halving < 64 && affordable < too_high; ++halving) {
        const double middle = (affordable + too_high) / 2;
        (cost_bytes(middle) <= pool_bytes ? affordable : too_high) = middle;
    }
    pool_bytes -= cost_bytes(affordable);
    for (const Claim& claim : claims) claim.ideal->bytes = claim.bytes_at(affordable);
    return pool_bytes;
}

void divide(const std::vector<Queue>& tree, const std::vector<QueueUsage>& usages, std::size_t parent,
            std::vector<Ideal>& ideals) {
    std::int64_t pool_bytes = ideals[parent].bytes;
    std::vector<Claim> with_guarantee;
    std::vector<Claim> without_guarantee;
    for (const auto child : tree[parent].children) {
        const QueueUsage& usage = usages[child];
        Ideal& ideal = ideals[child];
        ideal.bytes =
            std::min({usage.used_bytes, usage.guarantee_bytes + ideal.untouchable_bytes, usage.maximum_bytes});
        pool_bytes -= ideal.bytes;

        auto ceiling_bytes = std::min(usage.maximum_bytes, ideal.wanted_bytes);
        // Nobody preempts in order to grow beyond their guarantee.
        if (tree[child].children.empty())
            ceiling_bytes = std::min(ceiling_bytes, std::max(usage.used_bytes, usage.guarantee_bytes));
        if (ceiling_bytes <= ideal.bytes) continue;
        if (usage.guarantee_bytes > 0) {
            with_guarantee.push_back({&ideal, static_cast<double>(usage.guarantee_bytes), ceiling_bytes});
        } else {
            without_guarantee.push_back({&ideal, 1, ceiling_bytes});
        }
    }
    fill(without_guarantee, fill(with_guarantee, pool_bytes));
    if (pool_bytes >= 0) return;
    // Containers that never asked for admission can hold more than there is to divide.
    const double scale =
        static_cast<double>(ideals[parent].bytes) / static_cast<double>(ideals[parent].bytes - pool_bytes);
    for (const auto child : tree[parent].children)
        ideals[child].bytes = static_cast<std::int64_t>(static_cast<double>(ideals[child].bytes) * scale);
}

}  // namespace

std::vector<Ideal> ideal_allocation(const QueueTree& queue_tree, const QueueUsages& usages,
                                    std::int64_t capacity_bytes) {
    const auto& tree = queue_tree.all();
    std::vector<Ideal> ideals(tree.size());
    std::vector<std::int64_t> children_can_give_bytes(tree.size());
    for (auto index = tree.size(); index-- > 1;) {
        const Queue& queue = tree[index];
        const QueueUsage& usage = usages.queues[index];
        Ideal& ideal = ideals[index];
        const auto excess_bytes = std::max<std::int64_t>(0, usage.used_bytes - usage.guarantee_bytes);
        if (queue.children.empty()) {
            ideal.wanted_bytes = usage.used_bytes + servable_bytes(queue, usage);
            ideal.untouchable_bytes = queue.preemptable ? 0 : excess_bytes;
        } else {
            ideal.untouchable_bytes = std::max<std::int64_t>(0, excess_bytes - children_can_give_bytes[index]);
        }
        ideals[queue.parent].wanted_bytes += ideal.wanted_bytes;
        children_can_give_bytes[queue.parent] += excess_bytes - ideal.untouchable_bytes;
    }
    ideals[0].bytes = std::max<std::int64_t>(0, capacity_bytes - usages.unqueued_bytes);
    for (std::size_t index = 0; index < tree.size(); ++index) divide(tree, usages.queues, index, ideals);
    return ideals;
}

}  // namespace cgwarden::policy
