// The commands that print what the agent sees, once.
#include "agent/app/agent_client.hpp"
#include "agent/app/commands/commands.hpp"
#include "agent/base/event_loop.hpp"
#include "agent/base/input_file.hpp"
#include "agent/config/yarn_import.hpp"
#include "agent/records/writer.hpp"
#include "agent/report/screens/screen.hpp"
#include "cgroup/host.hpp"

#include <sys/ioctl.h>

namespace cgwarden {
namespace {

struct Seen {
    std::string records;
    bool standalone;
};

Seen look(const Arguments& arguments, const Request& request) {
    AgentClient client(load_config_leniently(arguments));
    std::string records = client.records_for(request);
    if (!client.why_standalone().empty())
        tell(client.why_standalone() + "; sampling for itself, as no service is running for this user");
    return {std::move(records), !client.why_standalone().empty()};
}

/// One screenful on a terminal, and everything in a pipe.
Layout layout_for_stdout() {
    constexpr std::size_t columns_in_pipe = 120;
    winsize size{};
    if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row < 3) return {.columns = columns_in_pipe};
    return {.columns = size.ws_col, .rows = size.ws_row - 2};
}

std::string queues_of_idle_node(const Config& config) {
    policy::Snapshot snapshot;
    snapshot.node.memory_capacity_bytes = cgroup::Host(config.node.proc_root).read_memory().total_bytes.value_or(0);
    apply_node_config(config.node, snapshot.node);
    std::string records;
    const Stamp stamp{{unix_ms()}};
    for (const auto& queue : policy::queue_statistics(snapshot, {}, config.policy))
        append_record(records, "queue", stamp, queue);
    return records;
}

int import_queues(const std::string& file) {
    const ImportedQueues imported =
        import_yarn_queues(read_input_file(file == "-" ? "/dev/stdin" : file, 4 * max_config_bytes), file);
    print(imported.toml);
    for (const std::string& setting : imported.left_out) tell("not carried over: " + setting);
    return exit_done;
}

}  // namespace

int status_command(const Arguments& arguments) {
    const Seen seen = look(arguments, {Command::snapshot});
    Layout layout = layout_for_stdout();
    layout.standalone = seen.standalone;
    print(arguments.json ? seen.records : as_plain_text(lay_out_status(read_view(seen.records), layout)));
    return exit_done;
}

int explain_command(const Arguments& arguments) {
    const Seen seen = look(arguments, {Command::explain, arguments.name});
    print(arguments.json ? seen.records : lay_out_explanation(read_view(seen.records)));
    return exit_done;
}

int queues_command(const Arguments& arguments) {
    if (!arguments.file.empty()) return import_queues(arguments.file);
    const std::string records = arguments.config.empty() ? look(arguments, {Command::queues}).records
                                                         : queues_of_idle_node(load_config(arguments.config));
    if (records.empty()) {
        tell("no queues are defined; add tables such as [queues.a] to the config");
    } else {
        print(arguments.json ? records
                             : as_plain_text(lay_out_queues(read_view(records), layout_for_stdout().columns)));
    }
    return exit_done;
}

}  // namespace cgwarden
