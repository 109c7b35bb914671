#include "policy/victims.hpp"

#include "policy/load.hpp"
#include "policy/pools.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace cgwarden::policy {
namespace {

/// Taking everybody for less than this part of the need would be harm for nothing.
constexpr double least_useful_part = 0.05;

}  // namespace

bool is_preemptable(const Profile& profile) {
    return profile.service_class == Class::opportunistic && profile.certainty == Certainty::settled &&
           !profile.holds_agent;
}

bool may_be_victim(const Container& container, const History& history) {
    return is_preemptable(*container.profile) && !history.is_dying(container) &&
           !history.endings.contains(container.instance);
}

std::string workload_of(const Profile& profile) {
    // Under cri-dockerd the name, too, changes with each start.
    const auto in_pod = profile.labels.find("io.kubernetes.container.name");
    const std::string& name = in_pod != profile.labels.end() && !profile.pod.empty() ? in_pod->second : profile.name;
    if (name.empty()) return profile.id;
    // The parent keeps one user's names apart from another's.
    return fmt::format("{}/{}/{}/{}", parent_path(profile.cgroup), profile.pod_namespace, profile.pod, name);
}

bool is_newer(const Container& one, const Container& other) {
    return std::tie(one.profile->started.unix_ms, one.instance) >
           std::tie(other.profile->started.unix_ms, other.instance);
}

Candidates line_up(const Snapshot& snapshot, const History& history,
                   const std::function<Candidate(const Container&)>& weigh) {
    struct Place {
        std::tuple<std::int64_t, bool, bool, std::int64_t, double> key;
        Candidate candidate;
    };
    std::vector<Place> places;
    for (const Container& container : snapshot.containers) {
        if (!may_be_victim(container, history)) continue;
        Candidate candidate = weigh(container);
        if (candidate.gain <= 0) continue;
        // A victim that came straight back goes first again, so that its restarts cost nobody else.
        candidate.came_back = !history.ended_ms.empty() && history.ended_ms.contains(workload_of(*container.profile));
        places.push_back({{container.profile->priority, !candidate.blame.is_growing, !candidate.came_back,
                           -candidate.blame.grown_bytes, -std::max(0.0, candidate.over_request)},
                          candidate});
    }
    std::sort(places.begin(), places.end(), [](const Place& one, const Place& other) {
        return one.key != other.key ? one.key < other.key
                                    : is_newer(*one.candidate.container, *other.candidate.container);
    });
    Candidates line;
    line.reserve(places.size());
    for (const Place& place : places) line.push_back(place.candidate);
    return line;
}

Candidates line_up_for_memory(const Snapshot& snapshot, const History& history, std::size_t gauge) {
    const std::vector<Blame> blames = assign_blame(snapshot, history, gauge);
    return line_up(snapshot, history, [&](const Container& container) {
        const auto over_bytes = owned_bytes(container.usage) - container.profile->memory_request_bytes.value_or(0);
        const auto gain_bytes = counts_on(gauge, container, snapshot) ? memory_gain_bytes(container, gauge) : 0;
        return Candidate{&container, static_cast<double>(gain_bytes), static_cast<double>(over_bytes),
                         blames[static_cast<std::size_t>(&container - snapshot.containers.data())]};
    });
}

std::int64_t growth_of(const Candidates& victims) {
    std::int64_t bytes = 0;
    for (const Candidate& victim : victims) bytes += victim.blame.is_growing ? victim.blame.grown_bytes : 0;
    return bytes;
}

Candidates prefer_lasting_relief(const Candidates& line, const Candidates& victims, double coming_need) {
    double gain = 0;
    for (const Candidate& victim : victims) gain += victim.gain;
    if (victims.empty() || gain >= coming_need) return victims;

    const Candidate* best = nullptr;
    for (const Candidate& other : line) {
        if (other.container->profile->priority > victims.back().container->profile->priority) break;
        if (other.gain >= 2 * gain && (best == nullptr || best->gain < std::min(other.gain, coming_need)))
            best = &other;
    }
    return best == nullptr ? victims : Candidates{*best};
}

Candidates pick_victims(const Candidates& line, double need) {
    double spare = -need;
    std::size_t taken = 0;
    while (spare < 0 && taken < line.size()) spare += line[taken++].gain;
    if (need + spare < need * least_useful_part) return {};

    // Backwards, so that the more important of the earlier picks are the first to be spared.
    Candidates victims;
    while (taken-- > 0) {
        if (line[taken].gain <= spare) {
            spare -= line[taken].gain;
        } else {
            victims.push_back(line[taken]);
        }
    }
    std::reverse(victims.begin(), victims.end());
    return victims;
}

}  // namespace cgwarden::policy
