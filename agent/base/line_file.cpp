#include "agent/base/line_file.hpp"

#include <algorithm>
#include <fstream>

namespace cgwarden {
namespace {

std::error_code write_whole(const cgroup::Fd& file, std::string_view text) {
    const auto written = file ? ::write(file.get(), text.data(), text.size()) : -1;
    if (written < 0) return cgroup::last_error();
    return static_cast<std::size_t>(written) == text.size() ? std::error_code{}
                                                            : std::make_error_code(std::errc::no_space_on_device);
}

}  // namespace

std::error_code LineFile::read(const std::function<void(std::string_view)>& take) const {
    std::ifstream file(path_);
    if (!file) return errno == ENOENT ? std::error_code{} : cgroup::last_error();
    for (std::string line; std::getline(file, line);) take(line);
    return file.bad() ? cgroup::last_error() : std::error_code{};
}

std::error_code LineFile::append(const std::string& line, std::size_t current_lines) {
    constexpr std::size_t least_history_lines = 256;
    if (!file_ || lines_ > 2 * current_lines + least_history_lines) {
        if (const auto error = rewrite(); error && !file_) return error;
    }
    ++lines_;
    const auto error = write_whole(file_, line);
    // Half a line would spoil the next one.
    if (error) file_ = {};
    return error;
}

std::error_code LineFile::rewrite() {
    const std::string text = current_();
    const auto draft = path_ + ".new";
    cgroup::Fd file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600));
    if (const auto error = write_whole(file, text)) return error;
    if (::rename(draft.c_str(), path_.c_str()) != 0) return cgroup::last_error();
    file_ = std::move(file);
    lines_ = static_cast<std::size_t>(std::ranges::count(text, '\n'));
    return {};
}

}  // namespace cgwarden
