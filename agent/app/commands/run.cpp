#include "agent/app/commands/commands.hpp"
#include "agent/app/service.hpp"

namespace cgwarden {

int run_command(const Arguments& arguments) { return Service(arguments.config, arguments.once).run(); }

}  // namespace cgwarden
