// How far the containers' readings may have fallen behind, going by the host's memory, and who has been moving.
#pragma once

#include "policy/snapshot.hpp"

#include <array>

namespace cgwarden::policy {

/// The kernel charges memory, and flushes its statistics, in batches of half this much for each CPU.
inline constexpr std::int64_t least_memory_move_bytes = mebibyte / 2;

class Drift {
public:
    void note_reading(Instance instance, const Usage& before, const Usage& after);
    /// Takes the host's unreclaimable memory.
    void note_host(std::int64_t committed_bytes);
    /// A sweep finds all growth. Only one that has read the idle containers too finds all shrinking.
    void note_sweep(bool read_everybody);

    /// A second opinion on a fall, from the cgroups around the containers, which most other work is outside of. It
    /// holds until the next `note_host`.
    void note_parents(Count unreclaimable_bytes, bool read_everybody);

    /// How much of the host's movement the readings do not show.
    [[nodiscard]] std::int64_t growth_bytes() const { return rest_bytes_ - least_since_sweep_bytes_; }
    [[nodiscard]] std::int64_t shrink_bytes() const;

    /// Returns whether the host's memory has grown by noticeably more than the sweeps have found.
    bool begin_sample(std::int64_t headroom_bytes);

    /// The few whose memory has lately moved the most, the largest move last.
    [[nodiscard]] std::vector<Instance> movers() const;
    /// How many moved in the last interval.
    [[nodiscard]] std::size_t mover_count() const { return last_moves_; }

private:
    using Mover = std::pair<std::int64_t, Instance>;

    std::int64_t containers_bytes_ = 0;
    // The host's figure less the containers': as it is, and as it was at several earlier times.
    std::int64_t rest_bytes_ = 0;
    std::int64_t least_since_sweep_bytes_ = 0;
    std::int64_t at_sweep_bytes_ = 0;
    std::int64_t at_full_sweep_bytes_ = 0;
    std::int64_t least_at_sweeps_bytes_ = 0;

    Count parents_at_full_sweep_bytes_;
    Count parents_shrink_bytes_;

    std::array<Mover, 8> movers_{};
    std::size_t moves_ = 0;
    std::size_t last_moves_ = 0;
};

}  // namespace cgwarden::policy
