// Compression for scrapes, where CPU counts for more than size.
#pragma once

#include <string>
#include <string_view>

namespace cgwarden {

void append_gzipped(std::string& out, std::string_view text);

}  // namespace cgwarden
