// The commands that ask the running agent to do something.
#include "agent/app/commands/commands.hpp"
#include "agent/base/units.hpp"
#include "agent/control/client.hpp"
#include "agent/records/writer.hpp"

#include <fmt/format.h>

namespace cgwarden {

Request admit_request(const Arguments& arguments) {
    const auto bytes = arguments.memory ? parse_amount_bytes(*arguments.memory) : 1;
    if (!bytes) throw InputError(fmt::format("--memory is \"{}\"; expected {}", *arguments.memory, size_help));
    const auto service_class = parse_name<policy::Class>(lowercase(arguments.service_class));
    if (!service_class)
        throw InputError(
            fmt::format("--class is \"{}\"; expected {}", arguments.service_class, list_names<policy::Class>()));
    const auto wait_ms = parse_duration_ms(arguments.wait);
    if (!wait_ms) throw InputError(fmt::format("--wait is \"{}\"; expected {}", arguments.wait, duration_help));

    Request request{Command::admit, {}, arguments.demand, *wait_ms};
    request.demand.memory_bytes = *bytes;
    request.demand.service_class = *service_class;
    return request;
}

int admit_command(const Arguments& arguments) {
    const Request request = admit_request(arguments);
    const Reply reply = call_agent(load_config_leniently(arguments).node.state_dir, request).reply;
    if (arguments.json) {
        print(record_line("reply", reply));
    } else {
        tell(reply.message);
    }
    return static_cast<int>(reply.status);
}

int reload_command(const Arguments& arguments) {
    const auto state_dir =
        arguments.state_dir.empty() ? load_config_leniently(arguments).node.state_dir : arguments.state_dir;
    const Reply reply = call_agent(state_dir, {Command::reload}).reply;
    if (reply.status != exit_done) tell(reply.message);
    return static_cast<int>(reply.status);
}

}  // namespace cgwarden
