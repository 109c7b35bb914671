// Messages for people, which go to stderr.
#pragma once

#include <string>

namespace cgwarden {

/// Text or, under the journal, a JSON line, so that `journalctl -o cat | jq` never stumbles.
[[nodiscard]] std::string message_line(const std::string& message);

/// A `message` record, whatever stderr is.
[[nodiscard]] std::string message_record(const std::string& message);

/// Equal for two descriptors that lead to the same stream.
[[nodiscard]] std::string stream_identity(int descriptor);

}  // namespace cgwarden
