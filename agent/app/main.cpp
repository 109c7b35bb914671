// The command line.
#include "agent/app/commands/commands.hpp"
#include "agent/app/thawer.hpp"
#include "agent/base/escape.hpp"
#include "cgroup/descriptors.hpp"

#include <malloc.h>
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

namespace cgwarden {
namespace {

using Handler = int (*)(const Arguments&);

void declare_admission_options(CLI::App& command, Arguments& arguments, const std::string& usual_class,
                               const std::string& usual_wait) {
    command.preparse_callback([=, &arguments](std::size_t) {
        arguments.service_class = usual_class;
        arguments.wait = usual_wait;
    });
    policy::Demand& demand = arguments.demand;
    command.add_option("--memory", arguments.memory, "For each container")->type_name("SIZE");
    command.add_option("--class", arguments.service_class, "guaranteed or opportunistic; by default " + usual_class);
    command.add_option("--queue", demand.queue, "A leaf queue");
    command.add_option("--app", demand.app, "The app that the containers belong to");
    command.add_option("--user", demand.user, "The user that the containers belong to");
    command.add_option("--priority", demand.priority, "Higher is more important; by default 0");
    command.add_option("--count", demand.count, "How many containers, all or none; by default 1");
    command.add_option("--cgroup-parent", demand.cgroup_parent, "The cgroup that they will run under")
        ->type_name("PATH");
    command.add_option("--wait", arguments.wait, "How long to wait for room, such as 60s; by default " + usual_wait)
        ->type_name("DURATION");
    command.add_flag("--dry-run", demand.is_dry_run, "Only give the answer: take no lease, and preempt nobody");
}

void declare_commands(CLI::App& program, Arguments& arguments, Handler& chosen) {
    const auto command = [&](const char* name, Handler handler, const char* help) {
        CLI::App* added = program.add_subcommand(name, help)->callback([&chosen, handler] { chosen = handler; });
        added
            ->add_option("-c,--config", arguments.config,
                         std::string("The config file; by default ") + default_config_path + ", if there is one")
            ->type_name("FILE");
        return added;
    };
    const auto client = [&](const char* name, Handler handler, const char* help) {
        CLI::App* added = command(name, handler, help);
        added->add_option("--state-dir", arguments.state_dir, "The agent's state_dir; by default the config's")
            ->type_name("DIR");
        return added;
    };
    const auto with_json = [&](CLI::App* added) {
        added->add_flag("--json", arguments.json, "Print JSON lines");
        return added;
    };

    command("run", run_command, "Run the agent")->add_flag("--once", arguments.once, "Print one full report and exit");
    command("check", check_command, "Validate the config, and say what this host can and cannot do");
    with_json(command("shares", shares_command, "Show the CPU that memory requests are worth, as siblings"))
        ->add_option("SIZE", arguments.sizes, "Such as 8G or 512Mi")
        ->required();
    CLI::App* replay =
        with_json(command("replay", replay_command, "Run recorded JSON lines through the policy; touches nothing"));
    replay->add_option("FILE", arguments.file, "The lines; - is standard input")->required();
    replay->add_flag("--summary", arguments.summary, "Print totals in place of records");

    with_json(client("status", status_command, "Show the mode, headroom, streak, containers and latest actions"));
    client("top", top_command, "Show the same, live");
    with_json(client("explain", explain_command, "Show why a container is treated as it is"))
        ->add_option("NAME", arguments.name, "Its name, id or cgroup")
        ->required();
    with_json(client("queues", queues_command, "Show the queue tree: live, or from --config alone"))
        ->add_option("--import", arguments.file, "Print the TOML for YARN's capacity-scheduler.xml")
        ->type_name("XML");

    CLI::App* admit =
        with_json(client("admit", admit_command, "Ask for room before a launch; exits with 3 if there is none"));
    declare_admission_options(*admit, arguments, "guaranteed", "0");
    admit->get_option("--memory")->required();

    CLI::App* exec = client("exec", exec_command, "Run a command as opportunistic work; exits with 75 if it gives up");
    declare_admission_options(*exec, arguments, "opportunistic", "1h");
    exec->add_option("--retries", arguments.retries, "How often to run it again after a preemption; by default 0")
        ->check(CLI::Range(0, 1'000'000).description(""));
    exec->positionals_at_end()->add_option("COMMAND", arguments.command, "With its arguments, after --")->required();

    client("reload", reload_command, "Have the running agent read its config again, and fail if it is bad");
    client("restore", restore_command, "Undo every change that the agent has made")
        ->add_flag("--keep-weights", arguments.keep_weights, "Lift only throttles, freezes and pauses");
    CLI::App* thawer = command(thawer_command_name, thawer_command, "")->group("");
    thawer->add_option("PATH", arguments.command)->expected(2)->required();
    program.add_subcommand("reference", "Print every record field and metric, as Markdown")->callback([&chosen] {
        chosen = reference_command;
    });
}

int run_command_line(int count, char** words) {
    CLI::App program(
        "Measures containers, gives them CPU by their memory, and preempts spare-time work when the node runs short.",
        "cgwarden");
    program.set_version_flag("--version", "cgwarden " CGWARDEN_VERSION);
    program.require_subcommand(0, 1);
    Arguments arguments;
    Handler chosen = nullptr;
    declare_commands(program, arguments, chosen);
    try {
        program.parse(count, words);
    } catch (const CLI::Success& asked_for_help) {
        return program.exit(asked_for_help);
    } catch (const CLI::ParseError& error) {
        throw InputError(std::string(error.what()) + "; --help lists the commands and options");
    }
    // A command would inherit the raised limit.
    if (chosen != exec_command) cgroup::claim_descriptors();
    if (chosen != nullptr) return chosen(arguments);
    std::fputs(program.help().c_str(), stderr);
    return exit_bad_input;
}

}  // namespace
}  // namespace cgwarden

int main(int count, char** words) try {
    cgwarden::cgroup::fill_standard_streams();
    // A fixed threshold gives large, passing buffers back to the kernel. Locked heap could never be trimmed.
    ::mallopt(M_MMAP_THRESHOLD, 128 * 1024);
    cgwarden::use_utf8();
    return cgwarden::run_command_line(count, words);
} catch (const cgwarden::InputError& error) {
    cgwarden::tell(error.what());
    return cgwarden::exit_bad_input;
} catch (const std::exception& error) {
    cgwarden::tell(error.what());
    return cgwarden::exit_failed;
}
