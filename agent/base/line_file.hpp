// A file of lines that only grows, and is rewritten once it is mostly history.
// It has to outlive the process but not the machine, so it is never synced.
#pragma once

#include "cgroup/file.hpp"

namespace cgwarden {

class LineFile {
public:
    /// `current` gives the lines that stand for the whole file.
    LineFile(std::string path, std::function<std::string()> current)
        : path_(std::move(path)), current_(std::move(current)) {}

    [[nodiscard]] const std::string& path() const { return path_; }

    /// Also gives a last line that was cut off. A file that is not there has no lines.
    [[nodiscard]] std::error_code read(const std::function<void(std::string_view line)>& take) const;

    /// The first call starts with a rewrite. `current_lines` is how many lines a rewrite would leave.
    std::error_code append(const std::string& line, std::size_t current_lines);
    std::error_code rewrite();

private:
    std::string path_;
    std::function<std::string()> current_;
    cgroup::Fd file_;
    std::size_t lines_ = 0;
};

}  // namespace cgwarden
