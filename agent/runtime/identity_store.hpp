// The daemons' answers, kept in a file so that a restarted agent knows who is who even while a daemon hangs.
#pragma once

#include "agent/base/line_file.hpp"
#include "agent/runtime/identity.hpp"
#include "cgroup/patterns.hpp"

#include <unordered_map>

namespace cgwarden {

class IdentityStore {
public:
    using Entries = std::vector<std::pair<const cgroup::Match*, const Identity*>>;

    /// `current` lists what is still worth keeping. Whatever cannot be read or written is merely not remembered.
    IdentityStore(const std::string& path, std::function<Entries()> current);

    /// What an earlier run knew, or null. Each is given out once.
    [[nodiscard]] std::shared_ptr<const Identity> recall(const cgroup::Match& container);
    /// Call once the containers that were already running have been recalled.
    void drop_unrecalled() { earlier_ = {}; }

    void remember(const cgroup::Match& container, const Identity& identity, std::size_t current_entries);

private:
    LineFile file_;
    std::unordered_map<std::string, std::shared_ptr<const Identity>> earlier_;
};

}  // namespace cgwarden
