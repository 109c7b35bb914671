#include "agent/report/reporter.hpp"

#include "agent/records/message.hpp"
#include "agent/report/yarn_line.hpp"
#include "cgroup/self_defence.hpp"

#include <fmt/format.h>

namespace cgwarden {
namespace {

using Worth = LineWriter::Worth;

constexpr std::size_t most_messages_remembered = 2000;
constexpr std::size_t most_waiting_records = 16'000;

cgroup::Fd duplicate(int descriptor) { return cgroup::Fd(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0)); }

cgroup::Fd open_output(const OutputConfig& output) {
    if (!output.file) return duplicate(STDOUT_FILENO);
    // Non-blocking, or a named pipe with no reader would stop the loop right here.
    cgroup::Fd file(::open(output.file->c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_CLOEXEC, 0640));
    if (!file) throw std::system_error(cgroup::last_error(), "cannot open [output] file " + *output.file);
    return file;
}

}  // namespace

Reporter::Reporter(EventLoop& loop, const Config& config)
    : config_(config),
      records_(open_output(config.output),
               [this, &loop](const std::string& error) {
                   loop.post([this, error] {
                       say_once(fmt::format(
                           "cannot write records ({}); samples are dropped, and actions kept for later", error));
                   });
               }),

      stderr_is_stdout_(stream_identity(STDERR_FILENO) == stream_identity(STDOUT_FILENO)) {}

void Reporter::reopen(const OutputConfig& output) { records_.redirect(open_output(output)); }

void Reporter::report_snapshot(Report report) {
    const auto records = report.snapshot.listed_count() + 1;
    if (waiting_records_ > most_waiting_records) {
        unformatted_records_ += static_cast<std::int64_t>(records);
        return;
    }
    waiting_records_ += records;
    report.dropped_records = dropped_records();
    formatter_.run([this, records, format = config_.output.format, report = std::move(report)] {
        cgroup::lower_thread_priority();
        std::string lines = records_.spare_buffer();
        if (format == OutputFormat::json) snapshots_.append(lines, report);
        if (format == OutputFormat::yarn) lines += yarn_audit_lines(report);
        records_.write(std::move(lines), Worth::sample);
        waiting_records_ -= records;
    });
}

void Reporter::report_action(const ActionRecord& record) {
    // Weights come by the thousand, and must not push a kill out of a full backlog.
    const Worth worth = policy::is_ranking(record.action.verb) ? Worth::routine : Worth::action;
    formatter_.run([this, record, worth] { records_.write(record_line("action", record.stamp, record), worth); });
}

void Reporter::report_line(std::string line, Worth worth) {
    if (config_.output.format == OutputFormat::json)
        formatter_.run([this, line = std::move(line), worth] { records_.write(line, worth); });
}

void Reporter::say(const std::string& message) {
    std::string line = message_line(message);
    // Two writers on one stream could cut into each other's lines.
    if (stderr_is_stdout_ && !config_.output.file) return records_.write(std::move(line), Worth::routine);
    if (!messages_) messages_.emplace(duplicate(STDERR_FILENO), Warn{});
    messages_->write(std::move(line), Worth::sample);
}

void Reporter::say_once(const std::string& message) {
    if (said_.size() >= most_messages_remembered) said_.clear();
    if (said_.insert(message).second) say(message);
}

bool Reporter::flush(std::int64_t timeout_ms) {
    formatter_.finish();
    const bool complete = records_.flush(timeout_ms);
    if (messages_) messages_->flush(timeout_ms);
    return complete;
}

}  // namespace cgwarden
