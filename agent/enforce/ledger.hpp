// The record of every reversible change, written before the change is made.
#pragma once

#include "agent/base/errors.hpp"
#include "agent/base/line_file.hpp"
#include "agent/enforce/knobs.hpp"

#include <map>

namespace cgwarden {

struct LedgerEntry {
    std::string cgroup;
    ino_t inode = 0;
    cgroup::Setting setting = cgroup::Knob::weight;
    std::int64_t before = 0;
    std::int64_t ours = 0;
    /// A crash can fall between noting a new value and writing it.
    std::int64_t ours_earlier = 0;

    [[nodiscard]] bool owns(cgroup::Count value) const { return value == ours || value == ours_earlier; }
};

class Ledger {
public:
    using Key = std::pair<ino_t, cgroup::Setting>;

    /// Passes over damaged lines, with a warning. Throws if the file is unreadable or from a later version.
    Ledger(std::string path, const Warn& warn);
    Ledger(const Ledger&) = delete;
    Ledger& operator=(const Ledger&) = delete;

    [[nodiscard]] const std::map<Key, LedgerEntry>& entries() const { return entries_; }
    [[nodiscard]] const LedgerEntry* find(ino_t inode, cgroup::Setting setting) const;
    [[nodiscard]] std::vector<LedgerEntry> entries_on(ino_t inode) const;

    /// On an error nothing is noted, and the change must not be made.
    std::error_code put(const LedgerEntry& entry);
    void drop(ino_t inode, cgroup::Setting setting);

private:
    /// False if the file is from an earlier boot.
    bool load_line(std::string_view text);
    [[nodiscard]] std::string whole_text() const;

    std::string boot_id_;
    LineFile file_;
    std::map<Key, LedgerEntry> entries_;
};

}  // namespace cgwarden
