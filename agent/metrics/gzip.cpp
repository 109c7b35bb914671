#include "agent/metrics/gzip.hpp"

#include <isa-l/igzip_lib.h>

#include <array>
#include <memory>
#include <stdexcept>

namespace cgwarden {

void append_gzipped(std::string& out, std::string_view text) {
    const auto stream = std::make_unique<isal_zstream>();
    isal_deflate_init(stream.get());
    stream->gzip_flag = IGZIP_GZIP;
    stream->end_of_stream = 1;
    stream->next_in = reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()));
    stream->avail_in = static_cast<std::uint32_t>(text.size());
    std::array<std::uint8_t, std::size_t{32} * 1024> block;
    while (stream->internal_state.state != ZSTATE_END) {
        stream->next_out = block.data();
        stream->avail_out = block.size();
        if (isal_deflate(stream.get()) != COMP_OK) throw std::runtime_error("gzip failed");
        out.append(reinterpret_cast<const char*>(block.data()), block.size() - stream->avail_out);
    }
}

}  // namespace cgwarden
