#include "cgroup/disks.hpp"

#include <filesystem>
#include <set>
#include <vector>

namespace cgwarden::cgroup {
namespace {

using Path = std::filesystem::path;

std::vector<Path> entries_of(const Path& directory) {
    std::vector<Path> entries;
    std::error_code error;
    for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
         entry.increment(error))
        entries.push_back(entry->path());
    return entries;
}

bool is_partition(const Path& device) {
    std::error_code error;
    return std::filesystem::exists(device / "partition", error);
}

}  // namespace

std::string disk_under(const std::string& device, const std::string& sys_root) {
    std::set<Path> seen;
    std::set<std::string> bottom;
    for (std::vector<Path> unvisited{sys_root + "/dev/block/" + device}; !unvisited.empty();) {
        std::error_code error;
        const Path path = std::filesystem::canonical(unvisited.back(), error);
        unvisited.pop_back();
        if (error || !seen.insert(path).second) continue;
        const auto lower = entries_of(path / "slaves");
        const auto upper = entries_of(path / "holders");
        unvisited.insert(unvisited.end(), lower.begin(), lower.end());
        unvisited.insert(unvisited.end(), upper.begin(), upper.end());
        if (is_partition(path)) {
            unvisited.push_back(path.parent_path());
            continue;
        }
        if (lower.empty()) bottom.insert(path.filename());
        for (const Path& child : entries_of(path)) {
            if (is_partition(child)) unvisited.push_back(child);
        }
    }
    return bottom.empty() ? device : *bottom.begin();
}

}  // namespace cgwarden::cgroup
