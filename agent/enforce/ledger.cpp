#include "agent/enforce/ledger.hpp"

#include "agent/base/units.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>

namespace cgwarden {
namespace {

using nlohmann::json;

constexpr int ledger_format = 1;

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

json key_of(ino_t inode, cgroup::Setting setting) {
    json key{{"inode", inode}, {"knob", rule_for(setting.knob).name}};
    if (setting.device != 0) key["device"] = cgroup::format_device(setting.device);
    return key;
}

std::string line_for(const LedgerEntry& entry) {
    json line = key_of(entry.inode, entry.setting);
    line.update({{"cgroup", encode_path(entry.cgroup)},
                 {"before", entry.before},
                 {"ours", entry.ours},
                 {"ours_earlier", entry.ours_earlier}});
    return line.dump() + "\n";
}

}  // namespace

Ledger::Ledger(std::string path, const Warn& warn)
    : boot_id_(trim(cgroup::read_path("/proc/sys/kernel/random/boot_id").value_or(""))),
      file_(std::move(path), [this] { return whole_text(); }) {
    std::size_t damaged = 0;
    bool is_of_this_boot = true;
    const auto error = file_.read([&](std::string_view line) {
        try {
            is_of_this_boot = is_of_this_boot && load_line(line);
        } catch (const json::exception&) {
            ++damaged;
        } catch (const std::invalid_argument&) {
            ++damaged;
        }
    });
    if (error) throw std::system_error(error, "cannot read the ledger " + file_.path());
    if (damaged == 0) return;
    const auto copy = file_.path() + ".damaged";
    ::unlink(copy.c_str());
    const bool kept = ::link(file_.path().c_str(), copy.c_str()) == 0 && !file_.rewrite();
    warn(fmt::format("{} damaged line(s) of the ledger {} were passed over, so a change may be left in place{}",
                     damaged, file_.path(), kept ? "; a copy is in " + copy : ""));
}

bool Ledger::load_line(std::string_view text) {
    const json line = json::parse(text);
    if (line.contains("format")) {
        if (line.at("format").get<int>() > ledger_format)
            throw std::runtime_error(file_.path() + " was written by a later cgwarden; run that one's `restore` first");
        // Inode numbers start over with each boot, and so do the cgroups.
        return line.at("boot_id") == boot_id_;
    }
    const auto* rule = std::ranges::find(knob_rules, line.at("knob").get<std::string>(), &KnobRule::name);
    if (rule == knob_rules.end()) throw std::invalid_argument("knob");
    const Key key{line.at("inode").get<ino_t>(), {rule->knob, cgroup::parse_device(line.value("device", ""))}};
    if (line.value("undone", false)) {
        entries_.erase(key);
    } else {
        entries_[key] = {decode_path(line.at("cgroup")), key.first, key.second, line.at("before"), line.at("ours"),
                         line.at("ours_earlier")};
    }
    return true;
}

const LedgerEntry* Ledger::find(ino_t inode, cgroup::Setting setting) const {
    const auto found = entries_.find({inode, setting});
    return found == entries_.end() ? nullptr : &found->second;
}

std::vector<LedgerEntry> Ledger::entries_on(ino_t inode) const {
    std::vector<LedgerEntry> found;
    for (auto entry = entries_.lower_bound({inode, cgroup::Knob{}});
         entry != entries_.end() && entry->first.first == inode; ++entry)
        found.push_back(entry->second);
    return found;
}

std::error_code Ledger::put(const LedgerEntry& entry) {
    const auto error = file_.append(line_for(entry), entries_.size());
    if (!error) entries_[{entry.inode, entry.setting}] = entry;
    return error;
}

void Ledger::drop(ino_t inode, cgroup::Setting setting) {
    if (entries_.erase({inode, setting}) == 0) return;
    json line = key_of(inode, setting);
    line["undone"] = true;
    file_.append(line.dump() + "\n", entries_.size());
}

std::string Ledger::whole_text() const {
    std::string text = json{{"format", ledger_format}, {"boot_id", boot_id_}}.dump() + "\n";
    for (const auto& [key, entry] : entries_) text += line_for(entry);
    return text;
}

}  // namespace cgwarden
