// From YARN's capacity-scheduler.xml to this program's TOML.
#pragma once

#include <string>
#include <vector>

namespace cgwarden {

struct ImportedQueues {
    std::string toml;
    /// Each setting that has no equivalent, with the reason.
    std::vector<std::string> left_out;
};

/// Throws InputError, also if the result would not pass `check`.
[[nodiscard]] ImportedQueues import_yarn_queues(std::string_view xml, const std::string& file);

}  // namespace cgwarden
