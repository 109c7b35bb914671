// Where the running agent's records and messages go.
#pragma once

#include "agent/config/config.hpp"
#include "agent/inventory/inventory.hpp"
#include "agent/output/line_writer.hpp"
#include "agent/records/writer.hpp"

namespace cgwarden {

class Reporter {
public:
    /// Throws if the output file cannot be opened.
    Reporter(EventLoop& loop, const Config& config);

    /// Opens the file of `output` afresh, or goes back to stdout. Throws, and changes nothing, if it cannot.
    void reopen(const OutputConfig& output);

    void report_start(const Stamp& stamp, const Start& start);
    void report_snapshot(const Stamp& stamp, const Inventory& inventory, const NodeSummary& summary);
    void report_action(const ActionRecord& record);
    void report_exit(const std::string& line);

    void say(const std::string& message);
    void say_once(const std::string& message);

    [[nodiscard]] std::int64_t dropped_records() const { return records_.dropped_lines(); }
    /// Returns whether every record went out.
    bool flush(std::int64_t timeout_ms);

private:
    const Config& config_;
    SnapshotWriter snapshots_;
    LineWriter records_;
    std::optional<LineWriter> messages_;
    bool stderr_is_stdout_;
    std::unordered_set<std::string> said_;
};

}  // namespace cgwarden
