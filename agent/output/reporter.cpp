#include "agent/output/reporter.hpp"

#include "agent/output/message.hpp"
#include "agent/output/yarn_line.hpp"

#include <fmt/core.h>

namespace cgwarden {
namespace {

using Worth = LineWriter::Worth;

constexpr std::size_t most_messages_remembered = 2000;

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

void Reporter::report_start(const Stamp& stamp, const Start& start) {
    if (config_.output.format == OutputFormat::json) records_.write(record_line("start", stamp, start), Worth::action);
}

void Reporter::report_snapshot(const Stamp& stamp, const Inventory& inventory, const NodeSummary& summary) {
    const policy::Snapshot& snapshot = inventory.snapshot();
    std::string lines = records_.spare_buffer();
    if (config_.output.format == OutputFormat::json) {
        snapshots_.append(lines, stamp, snapshot, config_.policy, summary);
    } else {
        for (std::size_t slot = 0; slot < snapshot.containers.size(); ++slot) {
            lines += yarn_audit_line(snapshot.containers[slot], snapshot.node, inventory.tracked(slot).life->first_pid);
        }
    }
    records_.write(std::move(lines), Worth::sample);
}

void Reporter::report_action(const ActionRecord& record) {
    // Weights come by the thousand, and must not push a kill out of a full backlog.
    records_.write(record_line("action", record.stamp, record),
                   record.action.verb == policy::Verb::set_weight ? Worth::routine : Worth::action);
}

void Reporter::report_exit(const std::string& line) {
    if (config_.output.format == OutputFormat::json) records_.write(line, Worth::routine);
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
    const bool complete = records_.flush(timeout_ms);
    if (messages_) messages_->flush(timeout_ms);
    return complete;
}

}  // namespace cgwarden
