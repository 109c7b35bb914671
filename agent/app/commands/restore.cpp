#include "agent/app/commands/commands.hpp"
#include "agent/enforce/changes.hpp"
#include "agent/enforce/state_dir.hpp"

#include <fmt/format.h>

namespace cgwarden {

int restore_command(const Arguments& arguments) try {
    const Config config = load_config_leniently(arguments);
    std::size_t undone = 0;
    std::size_t failures = 0;
    if (::access(config.node.state_dir.c_str(), F_OK) == 0 || errno != ENOENT) {
        const StateDir state_dir(config.node.state_dir);
        const cgroup::Mounts mounts = cgroup::find_mounts(config.node.cgroup_root);
        Changes changes(nullptr, mounts, state_dir.ledger_path(), tell);
        undone = changes.undo_all(arguments.keep_weights ? Term::run : Term::lasting, [&](const std::string& error) {
            if (error.empty()) return;
            ++failures;
            tell("cannot undo a change, which stays in the ledger: " + error);
        });
    }
    // That form runs after each stop of the service, where success is no news.
    if (!arguments.keep_weights)
        tell(undone == 0 ? "nothing to undo" : fmt::format("undid {} change(s)", undone - failures));
    return failures == 0 ? exit_done : exit_failed;
} catch (const StateDirBusy& busy) {
    throw std::runtime_error(
        fmt::format("{}; stop it first, or reload it into observe mode, which undoes everything too", busy.what()));
}

}  // namespace cgwarden
