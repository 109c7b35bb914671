// Reading and writing the kernel's small text files.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

namespace cgwarden::cgroup {

/// Empty means unknown or unlimited, never zero.
using Count = std::optional<std::int64_t>;

/// Points into a per-thread buffer, valid until that thread's next read. Empty on failure, with errno set.
using Text = std::optional<std::string_view>;

class Fd {
public:
    Fd() = default;
    explicit Fd(int number) : number_(number) {}
    Fd(Fd&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    Fd& operator=(Fd&& other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    ~Fd() {
        if (number_ < 0) return;
        const int callers_errno = errno;
        ::close(number_);
        errno = callers_errno;
    }

    [[nodiscard]] int get() const { return number_; }
    [[nodiscard]] int release() { return std::exchange(number_, -1); }
    explicit operator bool() const { return number_ >= 0; }

private:
    int number_ = -1;
};

[[nodiscard]] inline std::error_code last_error() { return {errno, std::generic_category()}; }

/// Whether the error means that the cgroup, or that file of it, is no longer there.
[[nodiscard]] bool means_gone(std::error_code error);

[[nodiscard]] Fd open_directory(const std::string& path);

/// One `pread`, which is enough for the files that the kernel prints in one piece.
[[nodiscard]] Text reread(const Fd& file);

/// Opens, reads to the end, and closes.
[[nodiscard]] Text read_at(const Fd& directory, const char* name);
[[nodiscard]] Text read_path(const std::string& path);

std::error_code write_at(const Fd& directory, const char* name, std::string_view text);

/// Returns false if the directory could not be listed.
bool for_each_subdirectory(const Fd& directory, const std::function<void(const char* name, ino_t inode)>& visit);

[[nodiscard]] bool is_leaf(const Fd& directory);

/// Calls `visit` on the directory and every one below, until it returns false. Returns whether it got through them all.
bool walk(const Fd& directory, const std::function<bool(const Fd&)>& visit);

}  // namespace cgwarden::cgroup
