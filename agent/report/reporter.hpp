// Where the running agent's records and messages go. Records are formatted off the loop, in order.
#pragma once

#include "agent/base/event_loop.hpp"
#include "agent/config/config.hpp"
#include "agent/records/writer.hpp"
#include "agent/report/line_writer.hpp"

#include <atomic>
#include <unordered_set>

namespace cgwarden {

class Reporter {
public:
    /// Throws if the output file cannot be opened.
    Reporter(EventLoop& loop, const Config& config);

    /// Opens the file of `output` afresh, or goes back to stdout. Throws, and changes nothing, if it cannot.
    void reopen(const OutputConfig& output);

    void report_snapshot(Report report);
    void report_action(const ActionRecord& record);
    /// Left out of YARN's format.
    void report_line(std::string line, LineWriter::Worth worth);

    void say(const std::string& message);
    void say_once(const std::string& message);

    [[nodiscard]] std::int64_t dropped_records() const { return records_.dropped_lines() + unformatted_records_; }
    /// Returns whether every record went out.
    bool flush(std::int64_t timeout_ms);

private:
    const Config& config_;
    SnapshotWriter snapshots_;
    LineWriter records_;
    std::optional<LineWriter> messages_;
    bool stderr_is_stdout_;
    std::unordered_set<std::string> said_;
    std::atomic<std::size_t> waiting_records_ = 0;
    std::int64_t unformatted_records_ = 0;
    Worker formatter_;
};

}  // namespace cgwarden
