#include "cgroup/pins.hpp"

#include "cgroup/lines.hpp"

#include <algorithm>

namespace cgwarden::cgroup {
namespace {

struct Claimant {
    std::string path;
    std::int64_t claim_bytes;  ///< Its `memory.min`, as far as it uses that.
    std::int64_t usage_bytes;
    std::int64_t cache_bytes;
};

std::vector<Claimant> read_claimants(const Mounts& mounts, const std::string& parent) {
    std::vector<Claimant> claimants;
    const Fd directory = open_directory(mounts.tree + parent);
    for_each_subdirectory(directory, [&](const char* name, ino_t) {
        const auto read = [&](const char* file) { return read_at(directory, (std::string(name) + file).c_str()); };
        const Text min = read("/memory.min");
        const auto min_bytes = min ? parse_limit(min).value_or(absurd) : 0;
        if (min_bytes == 0) return;
        const auto usage_bytes = parse_limit(read("/memory.current")).value_or(0);
        claimants.push_back({parent + "/" + name, std::min(min_bytes, usage_bytes), usage_bytes,
                             parse_memory_stat(read("/memory.stat"), Version::v2).cache_bytes().value_or(0)});
    });
    return claimants;
}

/// The claim is what its ancestors leave of it.
std::int64_t pin(const Mounts& mounts, Claimant group, Pins& pins) {
    const auto children = read_claimants(mounts, group.path);
    std::int64_t claimed_bytes = 0;
    for (const Claimant& child : children) claimed_bytes += child.claim_bytes;
    const double part = std::min(1.0, static_cast<double>(group.claim_bytes) / static_cast<double>(claimed_bytes + 1));

    std::int64_t bytes = 0;
    for (Claimant child : children) {
        group.usage_bytes -= child.usage_bytes;
        group.cache_bytes -= child.cache_bytes;
        child.claim_bytes = static_cast<std::int64_t>(static_cast<double>(child.claim_bytes) * part);
        bytes += pin(mounts, child, pins);
    }
    if (mounts.protects_recursively || is_leaf(open_directory(mounts.tree + group.path))) {
        const auto others_bytes = std::max<std::int64_t>(0, group.usage_bytes - group.cache_bytes);
        bytes +=
            std::max<std::int64_t>(0, std::min(group.cache_bytes, group.claim_bytes - claimed_bytes - others_bytes));
    }
    if (bytes > 0) pins[group.path] = bytes;
    return bytes;
}

}  // namespace

Pins read_pins(const Mounts& mounts, const std::string& top) {
    Pins pins;
    if (!mounts.is_v2()) return pins;
    std::int64_t bytes = 0;
    for (const Claimant& child : read_claimants(mounts, top)) bytes += pin(mounts, child, pins);
    if (bytes > 0) pins[top] = bytes;
    return pins;
}

}  // namespace cgwarden::cgroup
