#include "agent/commands/commands.hpp"
#include "agent/loop/service.hpp"

namespace cgwarden {

int run_command(const Arguments& arguments) { return Service(arguments.config, arguments.once).run(); }

}  // namespace cgwarden
