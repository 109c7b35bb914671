// Compression for scrapes, a piece at a time. CPU counts for more than size.
#pragma once

#include <memory>
#include <string>

struct isal_zstream;

namespace cgwarden {

class Gzip {
public:
    Gzip();

    /// Returns the output that is ready, which may be none. Valid until the next call. Empty text ends the stream.
    [[nodiscard]] std::string_view pack(std::string_view text);

private:
    std::shared_ptr<isal_zstream> stream_;
    std::string packed_;
};

}  // namespace cgwarden
