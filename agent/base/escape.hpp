// Names come from outsiders. These keep them text wherever they go.
#pragma once

#include <string>

namespace cgwarden {

/// Call once, before any thread starts.
void use_utf8();

/// Quoted, in pure ASCII. Invalid UTF-8 becomes U+FFFD.
void append_json_string(std::string& out, std::string_view text);

/// For terminals and logs: control characters and invalid bytes are spelled out as \xNN.
[[nodiscard]] std::string printable(std::string_view text);

/// Printable, and cut or padded to exactly this many terminal columns.
[[nodiscard]] std::string fit(std::string_view text, std::size_t columns);

}  // namespace cgwarden
