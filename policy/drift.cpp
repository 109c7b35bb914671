#include "policy/drift.hpp"

#include "policy/load.hpp"

#include <algorithm>

namespace cgwarden::policy {

void Drift::note_reading(Instance instance, const Usage& before, const Usage& after) {
    containers_bytes_ += after.memory_unreclaimable_bytes.value_or(0) - before.memory_unreclaimable_bytes.value_or(0);
    const auto moved_bytes = std::abs(held_bytes(after) - held_bytes(before));
    if (moved_bytes < least_memory_move_bytes) return;
    ++moves_;
    auto* mover = std::ranges::find(movers_, instance, &Mover::second);
    if (mover == movers_.end()) mover = std::ranges::min_element(movers_);
    if (moved_bytes > mover->first) *mover = {moved_bytes, instance};
}

void Drift::note_host(std::int64_t committed_bytes) {
    rest_bytes_ = committed_bytes - containers_bytes_;
    parents_shrink_bytes_.reset();
    least_since_sweep_bytes_ = std::min(least_since_sweep_bytes_, rest_bytes_);
}

void Drift::note_sweep(bool read_everybody) {
    least_since_sweep_bytes_ = at_sweep_bytes_ = rest_bytes_;
    if (!read_everybody) return;
    at_full_sweep_bytes_ = rest_bytes_;
    parents_at_full_sweep_bytes_.reset();
}

void Drift::note_parents(Count unreclaimable_bytes, bool read_everybody) {
    if (!unreclaimable_bytes) return;
    const auto rest_bytes = *unreclaimable_bytes - containers_bytes_;
    if (read_everybody) parents_at_full_sweep_bytes_ = rest_bytes;
    if (parents_at_full_sweep_bytes_) parents_shrink_bytes_ = *parents_at_full_sweep_bytes_ - rest_bytes;
}

std::int64_t Drift::shrink_bytes() const {
    const auto on_host_bytes = at_full_sweep_bytes_ - rest_bytes_;
    return std::max<std::int64_t>(0, std::min(on_host_bytes, parents_shrink_bytes_.value_or(on_host_bytes)));
}

bool Drift::begin_sample(std::int64_t headroom_bytes) {
    for (Mover& mover : movers_) mover.first /= 4;
    last_moves_ = std::exchange(moves_, 0);
    const auto growth_bytes = at_sweep_bytes_ - least_at_sweeps_bytes_;
    const bool matters = growth_bytes > std::max(drift_bytes, headroom_bytes / 64);
    if (matters || growth_bytes < 0) least_at_sweeps_bytes_ = at_sweep_bytes_;
    return matters;
}

std::vector<Instance> Drift::movers() const {
    auto sorted = movers_;
    std::sort(sorted.begin(), sorted.end());
    std::vector<Instance> instances;
    for (const auto& [moved_bytes, instance] : sorted) {
        if (moved_bytes >= least_memory_move_bytes) instances.push_back(instance);
    }
    return instances;
}

}  // namespace cgwarden::policy
