// Looks one key up in a BoltDB file, the store of Podman up to version 4.7.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace cgwarden {

/// Returns fewer bytes, or none, past the end of the file.
using ReadRange = std::function<std::string(std::uint64_t offset, std::size_t size)>;

/// `path` is the buckets, outermost first, and then the key. Empty if it is not there.
/// Takes no lock. Throws std::exception if the file is damaged, or was written to meanwhile.
[[nodiscard]] std::optional<std::string> bolt_lookup(const ReadRange& read, const std::vector<std::string>& path);

}  // namespace cgwarden
