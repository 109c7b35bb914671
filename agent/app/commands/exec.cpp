// Runs a command as opportunistic work: admitted first, and run again after a preemption.
#include "agent/app/commands/commands.hpp"
#include "agent/app/exec/run.hpp"
#include "agent/base/clock.hpp"
#include "agent/base/units.hpp"
#include "agent/control/client.hpp"
#include "cgroup/exec_names.hpp"

#include <fmt/format.h>
#include <sys/random.h>

#include <filesystem>
#include <thread>

namespace cgwarden {
namespace {

/// EX_TEMPFAIL
constexpr int exit_gave_up = 75;
constexpr std::size_t most_command_name_bytes = 32;
/// A unit's name has 255, with the tag and the suffix.
constexpr std::size_t most_group_name_bytes = 240;

void sleep_ms(std::int64_t ms) { std::this_thread::sleep_for(std::chrono::milliseconds(ms)); }

std::string random_tag() {
    std::uint32_t number = 0;
    std::ignore = ::getrandom(&number, sizeof number, 0);
    return fmt::format("{:08x}", number);
}

class Job {
public:
    explicit Job(const Arguments& arguments)
        : arguments_(arguments), node_(load_config_leniently(arguments).node), request_(admit_request(arguments)) {
        policy::Demand& demand = request_.demand;
        if (demand.service_class != policy::Class::opportunistic || demand.count != 1)
            throw InputError("exec runs one command as opportunistic work; for another --class or --count, use admit");
        const std::filesystem::path parent = demand.cgroup_parent.empty() ? "/" : demand.cgroup_parent;
        if (!parent.is_absolute() || parent != parent.lexically_normal())
            throw InputError(R"(--cgroup-parent must be a path from the cgroup root, such as "/batch.slice")");
        demand.cgroup_parent = parent;
        if (::geteuid() != 0) keep_to_own_user(demand);
        if (group_name("").size() > most_group_name_bytes)
            throw InputError("--queue, --app and --user are together too long for the name of a cgroup");
    }

    int run() {
        Input input(arguments_.retries > 0);
        for (std::int64_t retries = 0;; ++retries) {
            if (const auto status = await_admission(); status != exit_done || request_.demand.is_dry_run) return status;
            const cgroup::JobGroup group(node_.cgroup_root, arguments_.demand.cgroup_parent, group_name(random_tag()));
            const RunResult result =
                run_in_group(arguments_.command, group, input, std::bind_front(&Job::introduce, this));
            if (!result.was_preempted) exit_like(result.wait_status);
            if (result.was_told_to_stop || retries == arguments_.retries)
                return give_up(fmt::format("{} was preempted, and is not run again{}", name(),
                                           arguments_.retries == 0 ? "; --retries would do that" : ""));
            if (!input.is_whole())
                return give_up(fmt::format("{} was preempted, and cannot be run again: it has read over {} from a pipe",
                                           name(), format_size(static_cast<std::int64_t>(most_input_kept_bytes))));
            tell(fmt::format("{} was preempted, and runs again when there is room (retry {} of {})", name(),
                             retries + 1, arguments_.retries));
            sleep_ms(std::int64_t{1'000} << std::min<std::int64_t>(retries, 6));
        }
    }

private:
    static int give_up(const std::string& why) {
        tell(why);
        return exit_gave_up;
    }

    /// The agent would not honour the rest, and the lease has to fit the job.
    static void keep_to_own_user(policy::Demand& demand) {
        if (demand.priority > 0 || !demand.queue.empty() || !demand.app.empty() || !demand.user.empty())
            tell("only root can set --queue, --app, --user or a --priority above 0; going on without them");
        demand.queue = demand.app = demand.user = "";
        demand.priority = std::min<std::int64_t>(0, demand.priority);
        demand.cgroup_parent.insert(0, fmt::format("/user.slice/user-{0}.slice/user@{0}.service", ::geteuid()));
    }

    [[nodiscard]] std::string name() const {
        return std::filesystem::path(arguments_.command[0]).filename().string().substr(0, most_command_name_bytes);
    }

    [[nodiscard]] std::string group_name(const std::string& tag) const {
        const policy::Demand& demand = request_.demand;
        policy::Labels labels{{"memory-request", arguments_.memory ? std::to_string(demand.memory_bytes) + "b" : ""},
                              {"priority", demand.priority != 0 ? std::to_string(demand.priority) : ""},
                              {"queue", demand.queue},
                              {"app", demand.app},
                              {"user", demand.user}};
        std::erase_if(labels, [](const auto& label) { return label.second.empty(); });
        return cgroup::exec_group_name(name(), tag, labels);
    }

    /// Returns 0 when the command may start, and otherwise the exit status.
    int await_admission() {
        const auto until_ms = monotonic_ms() + request_.wait_ms;
        for (Request request = request_;; sleep_ms(2'000)) {
            request.wait_ms = std::max<std::int64_t>(0, until_ms - monotonic_ms());
            Reply reply{exit_failed, {}};
            try {
                reply = call_agent(node_.state_dir, request).reply;
            } catch (const NoAgent& absence) {
                if (request.demand.is_dry_run) throw;
                tell(fmt::format("{}; {} runs now, at the lowest priority", absence.what(), name()));
                is_admitted_ = false;
                return exit_done;
            } catch (const std::runtime_error& error) {
                // The agent may be restarting.
                reply.message = error.what();
            }
            if (reply.status == exit_bad_input) throw InputError(reply.message);
            is_admitted_ = reply.status == exit_done;
            if (is_admitted_ && request.demand.is_dry_run) tell(reply.message);
            if (is_admitted_) return exit_done;
            if (reply.status == exit_no_room || request.wait_ms == 0) return give_up(reply.message);
        }
    }

    /// Any question has the agent look for new containers. Unseen, a short job would leave its lease standing.
    [[nodiscard]] bool introduce(const std::string& why_no_cgroup) const try {
        if (!why_no_cgroup.empty()) {
            tell(fmt::format("cannot make a cgroup for {} ({}); it runs without one, at the lowest priority", name(),
                             why_no_cgroup));
        }
        if (!is_admitted_ || !why_no_cgroup.empty()) return false;
        Request question = request_;
        question.demand.is_dry_run = true;
        question.wait_ms = 0;
        std::ignore = call_agent(node_.state_dir, question);
        return true;
    } catch (const std::runtime_error&) {
        return false;
    }

    const Arguments& arguments_;
    NodeConfig node_;
    Request request_;
    bool is_admitted_ = false;
};

}  // namespace

int exec_command(const Arguments& arguments) { return Job(arguments).run(); }

}  // namespace cgwarden
