#include "cgroup/file.hpp"

#include <dirent.h>
#include <sys/stat.h>

#include <memory>
#include <vector>

namespace cgwarden::cgroup {
namespace {

std::vector<char>& buffer() {
    thread_local std::vector<char> bytes(std::size_t{16} * 1024);
    return bytes;
}

Text read_to_end(const Fd& file) {
    if (!file) return {};
    auto& bytes = buffer();
    for (std::size_t size = 0;;) {
        if (size == bytes.size()) bytes.resize(2 * size);
        const auto got = ::read(file.get(), bytes.data() + size, bytes.size() - size);
        if (got < 0) return {};
        if (got == 0) return std::string_view(bytes.data(), size);
        size += static_cast<std::size_t>(got);
    }
}

}  // namespace

bool means_gone(std::error_code error) {
    return error == std::errc::no_such_file_or_directory || error == std::errc::no_such_device;
}

Fd open_directory(const std::string& path) { return Fd(::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)); }

Text reread(const Fd& file) {
    auto& bytes = buffer();
    const auto got = ::pread(file.get(), bytes.data(), bytes.size(), 0);
    if (got < 0) return {};
    return std::string_view(bytes.data(), static_cast<std::size_t>(got));
}

Text read_at(const Fd& directory, const char* name) {
    return directory ? read_to_end(Fd(::openat(directory.get(), name, O_RDONLY | O_CLOEXEC))) : Text{};
}

Text read_path(const std::string& path) { return read_to_end(Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC))); }

std::error_code write_at(const Fd& directory, const char* name, std::string_view text) {
    const Fd file(::openat(directory.get(), name, O_WRONLY | O_CLOEXEC));
    return file && ::write(file.get(), text.data(), text.size()) >= 0 ? std::error_code{} : last_error();
}

bool for_each_subdirectory(const Fd& directory, const std::function<void(const char*, ino_t)>& visit) {
    if (!directory) return false;
    Fd readable(::openat(directory.get(), ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!readable) return false;
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(::fdopendir(readable.release()), ::closedir);
    if (!listing) return false;
    while (const dirent* entry = ::readdir(listing.get())) {
        const std::string_view name = entry->d_name;
        if (entry->d_type == DT_DIR && name != "." && name != "..") visit(entry->d_name, entry->d_ino);
    }
    return true;
}

bool is_leaf(const Fd& directory) {
    // A directory's link count is two plus its subdirectories, which saves listing a leaf's many files.
    struct stat status {};
    return ::fstat(directory.get(), &status) == 0 && status.st_nlink == 2;
}

bool walk(const Fd& directory, const std::function<bool(const Fd&)>& visit) {
    // The way back is through "..", so that any depth takes the same few descriptors.
    std::vector<std::vector<std::string>> unvisited;
    Fd below;
    const auto step_to = [&](const char* name) {
        Fd next(::openat((below ? below : directory).get(), name, O_PATH | O_DIRECTORY | O_CLOEXEC));
        if (!next) return false;
        below = std::move(next);
        return true;
    };
    const auto enter = [&](const Fd& here) {
        auto& names = unvisited.emplace_back();
        if (!visit(here)) return false;
        return is_leaf(here) ||
               for_each_subdirectory(here, [&](const char* name, ino_t) { names.emplace_back(name); }) ||
               means_gone(last_error());
    };
    for (bool going = enter(directory); going;) {
        if (unvisited.back().empty()) {
            unvisited.pop_back();
            if (unvisited.empty()) return true;
            going = step_to("..");
            continue;
        }
        const std::string name = std::move(unvisited.back().back());
        unvisited.back().pop_back();
        going = step_to(name.c_str()) ? enter(below) : means_gone(last_error());
    }
    return false;
}

}  // namespace cgwarden::cgroup
