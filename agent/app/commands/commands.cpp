#include "agent/app/commands/commands.hpp"

#include "agent/app/service.hpp"
#include "agent/app/thawer.hpp"
#include "agent/records/message.hpp"
#include "cgroup/file.hpp"

namespace cgwarden {

int run_command(const Arguments& arguments) { return Service(arguments.config, arguments.once).run(); }

int thawer_command(const Arguments& arguments) {
    thaw_after_agent(arguments.command.at(0), arguments.command.at(1));
    return exit_done;
}

void tell(const std::string& message) { std::fputs(message_line(message).c_str(), stderr); }

void print(std::string_view text) {
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
        throw std::system_error(cgroup::last_error(), "cannot write to standard output");
    }
}

Config load_config_leniently(const Arguments& arguments) {
    Config config;
    try {
        config = load_config(arguments.config);
    } catch (const InputError& error) {
        if (!arguments.config.empty()) throw;
        tell(std::string(error.what()) + "; going by the defaults");
    }
    if (!arguments.state_dir.empty()) config.node.state_dir = arguments.state_dir;
    return config;
}

}  // namespace cgwarden
