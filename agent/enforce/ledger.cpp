#include "agent/enforce/ledger.hpp"

#include "agent/text/units.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

namespace cgwarden {
namespace {

using nlohmann::json;

constexpr int ledger_format = 1;
constexpr std::array<std::string_view, 3> knob_names{"weight", "quota", "freeze"};

// A path may be any bytes and JSON may not, so everything outside printable ASCII is percent-encoded.
std::string encode_path(std::string_view path) {
    std::string text;
    for (const char byte : path)
        text += byte > ' ' && byte <= '~' && byte != '%' ? std::string(1, byte)
                                                         : fmt::format("%{:02x}", static_cast<unsigned char>(byte));
    return text;
}

std::string decode_path(const std::string& text) {
    std::string path;
    for (std::size_t at = 0; at < text.size(); at += text[at] == '%' ? 3U : 1U) {
        path += text[at] == '%' ? static_cast<char>(std::stoi(text.substr(at + 1, 2), nullptr, 16)) : text[at];
    }
    return path;
}

json key_of(ino_t inode, cgroup::Knob knob) {
    return {{"inode", inode}, {"knob", knob_names.at(static_cast<std::size_t>(knob))}};
}

std::string line_for(const LedgerEntry& entry) {
    json line = key_of(entry.inode, entry.knob);
    line.update({{"cgroup", encode_path(entry.cgroup)},
                 {"before", entry.before},
                 {"ours", entry.ours},
                 {"ours_earlier", entry.ours_earlier}});
    return line.dump() + "\n";
}

std::error_code write_whole(const cgroup::Fd& file, std::string_view text) {
    const auto written = file ? ::write(file.get(), text.data(), text.size()) : -1;
    if (written < 0) return cgroup::last_error();
    return static_cast<std::size_t>(written) == text.size() ? std::error_code{}
                                                            : std::make_error_code(std::errc::no_space_on_device);
}

}  // namespace

Ledger::Ledger(std::string path, const Warn& warn)
    : path_(std::move(path)), boot_id_(trim(cgroup::read_path("/proc/sys/kernel/random/boot_id").value_or(""))) {
    if (const auto text = cgroup::read_path(path_)) {
        load(std::string(*text), warn);
    } else if (errno != ENOENT) {
        throw std::system_error(cgroup::last_error(), "cannot read the ledger " + path_);
    }
}

void Ledger::load(std::string_view text, const Warn& warn) {
    std::size_t damaged = 0;
    for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
        end = std::min(text.find('\n', start), text.size());
        try {
            const json line = json::parse(text.substr(start, end - start));
            if (line.contains("format")) {
                if (line.at("format").get<int>() > ledger_format)
                    throw std::runtime_error(path_ +
                                             " was written by a later cgwarden; run that one's `restore` first");
                // Inode numbers start over with each boot, and so do the cgroups.
                if (line.at("boot_id") != boot_id_) return;
                continue;
            }
            const auto* name = std::ranges::find(knob_names, line.at("knob").get<std::string>());
            if (name == knob_names.end()) throw std::invalid_argument("knob");
            const Key key{line.at("inode").get<ino_t>(), static_cast<cgroup::Knob>(name - knob_names.begin())};
            if (line.value("undone", false)) {
                entries_.erase(key);
            } else {
                entries_[key] = {
                    decode_path(line.at("cgroup")), key.first, key.second, line.at("before"), line.at("ours"),
                    line.at("ours_earlier")};
            }
        } catch (const json::exception&) {
            ++damaged;
        } catch (const std::invalid_argument&) {
            ++damaged;
        }
    }
    if (damaged == 0) return;
    const auto copy = path_ + ".damaged";
    ::unlink(copy.c_str());
    const bool kept = ::link(path_.c_str(), copy.c_str()) == 0 && !rewrite();
    warn(fmt::format("{} damaged line(s) of the ledger {} were passed over, so a change may be left in place{}",
                     damaged, path_, kept ? "; a copy is in " + copy : ""));
}

const LedgerEntry* Ledger::find(ino_t inode, cgroup::Knob knob) const {
    const auto found = entries_.find({inode, knob});
    return found == entries_.end() ? nullptr : &found->second;
}

std::error_code Ledger::put(const LedgerEntry& entry) {
    const auto error = append(line_for(entry));
    if (!error) entries_[{entry.inode, entry.knob}] = entry;
    return error;
}

void Ledger::drop(ino_t inode, cgroup::Knob knob) {
    if (entries_.erase({inode, knob}) == 0) return;
    json line = key_of(inode, knob);
    line["undone"] = true;
    append(line.dump() + "\n");
}

std::error_code Ledger::append(const std::string& line) {
    constexpr std::size_t least_history_lines = 256;
    if (!file_ || lines_ > 2 * entries_.size() + least_history_lines) {
        if (const auto error = rewrite(); error && !file_) return error;
    }
    ++lines_;
    const auto error = write_whole(file_, line);
    // Half a line would spoil the next one.
    if (error) file_ = {};
    return error;
}

std::error_code Ledger::rewrite() {
    std::string text = json{{"format", ledger_format}, {"boot_id", boot_id_}}.dump() + "\n";
    for (const auto& [key, entry] : entries_) text += line_for(entry);
    const auto draft = path_ + ".new";
    cgroup::Fd file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600));
    if (const auto error = write_whole(file, text)) return error;
    if (::rename(draft.c_str(), path_.c_str()) != 0) return cgroup::last_error();
    file_ = std::move(file);
    lines_ = entries_.size();
    return {};
}

}  // namespace cgwarden
