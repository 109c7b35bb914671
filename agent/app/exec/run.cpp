#include "agent/app/exec/run.hpp"

#include "agent/app/commands/commands.hpp"
#include "agent/base/clock.hpp"
#include "cgroup/exec_names.hpp"
#include "cgroup/process.hpp"

#include <fmt/ranges.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

namespace cgwarden {
namespace {

using cgroup::Fd;

/// It is taken after a SIGTERM that is also pending, and has the agent thaw a paused job.
constexpr int dismissal = SIGPWR;
constexpr std::array stop_signals{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
/// What the command leaves behind may still be writing its output, or a checkpoint.
constexpr std::int64_t settle_ms = 200;
constexpr std::int64_t leftover_grace_ms = 5'000;
constexpr std::int64_t checkpoint_ms = 90'000;

pid_t fork_or_throw() {
    const pid_t pid = ::fork();
    if (pid < 0) throw std::system_error(cgroup::last_error(), "cannot start a process");
    return pid;
}

/// Exits with 1 if the agent has signalled it. If its parent is killed, it clears up in that one's place.
[[noreturn]] void be_witness(pid_t parent, cgroup::JobGroup& group) try {
    ::close_range(0, ~0U, 0);
    sigset_t all{};
    ::sigfillset(&all);
    ::sigprocmask(SIG_SETMASK, &all, nullptr);
    ::prctl(PR_SET_PDEATHSIG, dismissal);
    bool was_preempted = false;
    for (siginfo_t signal{}; ::getppid() == parent;) {
        if (::sigwaitinfo(&all, &signal) == dismissal && ::getppid() == parent) ::_exit(was_preempted ? 1 : 0);
        was_preempted = was_preempted || (signal.si_code == SI_QUEUE && signal.si_int == cgroup::preemption_mark);
    }
    group.find_by(::getpid());
    while (group.signal_others(SIGKILL)) ::usleep(10'000);
    group.remove();
    ::_exit(0);
} catch (const std::exception&) {
    ::_exit(0);
}

[[noreturn]] void be_command(const std::vector<std::string>& command, const Fd& gate, const Fd& input,
                             const sigset_t& callers_mask) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (char go = 0; ::read(gate.get(), &go, 1) != 1) ::_exit(exit_failed);
    if (input) ::dup2(input.get(), STDIN_FILENO);
    ::sigprocmask(SIG_SETMASK, &callers_mask, nullptr);
    std::vector<char*> words(command.size() + 1);
    std::ranges::transform(command, words.begin(),
                           [](const std::string& word) { return const_cast<char*>(word.c_str()); });
    ::execvp(words[0], words.data());
    // As a shell does.
    const int status = errno == ENOENT ? 127 : 126;
    tell(fmt::format("cannot run {}: {}", command[0], cgroup::last_error().message()));
    ::_exit(status);
}

class Run {
public:
    Run(cgroup::JobGroup group, Input& input) : group_(std::move(group)), input_(input) {
        sigset_t signals{};
        for (const int signal : stop_signals) ::sigaddset(&signals, signal);
        for (const int signal : {SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCHLD, SIGPIPE, dismissal})
            ::sigaddset(&signals, signal);
        std::signal(SIGCHLD, SIG_DFL);
        ::sigprocmask(SIG_BLOCK, &signals, &callers_mask_);
        signals_ = Fd(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
        // Orphans then come to this process, which can wait for them with or without a cgroup.
        ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    }
    ~Run() { ::sigprocmask(SIG_SETMASK, &callers_mask_, nullptr); }

    void start(const std::vector<std::string>& command, const BeforeStart& before_start) {
        if (const pid_t self = ::getpid(); (witness_ = fork_or_throw()) == 0) be_witness(self, group_);
        const Fd input = input_.begin_run();
        std::array<int, 2> ends{};
        if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw std::system_error(cgroup::last_error(), "cannot make a pipe");
        const Fd gate(ends[0]);
        Fd gate_opener(ends[1]);
        if ((command_ = fork_or_throw()) == 0) {
            gate_opener = {};
            be_command(command, gate, input, callers_mask_);
        }
        std::string why_no_cgroup;
        try {
            group_.make_for({witness_, command_}, fmt::format("cgwarden exec {}", command[0]));
        } catch (const std::runtime_error& error) {
            why_no_cgroup = error.what();
        }
        for (const pid_t pid : {witness_, command_}) cgroup::offer_to_oom_killer(pid);
        if (!before_start(why_no_cgroup)) cgroup::give_lowest_priority(command_);
        if (::write(gate_opener.get(), "", 1) != 1) ::kill(command_, SIGKILL);
    }

    RunResult finish() {
        while (command_ != 0) serve(-1);
        input_.end_run();
        if (witness_ != 0) ::kill(witness_, dismissal);
        while (witness_ != 0) serve(-1);
        if (!await_leftovers(result_.was_preempted ? checkpoint_ms : settle_ms)) {
            signal_leftovers(SIGTERM);
            await_leftovers(leftover_grace_ms);
        }
        while (signal_leftovers(SIGKILL)) serve(10);
        group_.remove();
        return result_;
    }

private:
    void serve(int most_ms) {
        std::array awaited{pollfd{signals_.get(), POLLIN, 0}, input_.awaited()};
        ::poll(awaited.data(), awaited.size(), most_ms);
        if (awaited[1].revents != 0) input_.move_some();
        for (signalfd_siginfo signal{}; ::read(signals_.get(), &signal, sizeof signal) > 0;) pass_on(signal);
        int status = 0;
        for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
            if (pid == command_) result_.wait_status = status;
            // The agent's kill can come before the witness has had the time to run.
            if (pid == witness_) result_.was_preempted = status != 0;
            if (pid == command_ || pid == witness_) (pid == command_ ? command_ : witness_) = 0;
        }
    }

    void pass_on(const signalfd_siginfo& info) {
        const auto signal = static_cast<int>(info.ssi_signo);
        struct sigaction callers {};
        ::sigaction(signal, nullptr, &callers);
        if (signal == SIGCHLD || signal == SIGPIPE || callers.sa_handler == SIG_IGN) return;
        const bool stops = std::ranges::count(stop_signals, signal) > 0;
        result_.was_told_to_stop = result_.was_told_to_stop || stops;
        is_hurried_ = is_hurried_ || (stops && command_ == 0);
        // A terminal's keys reach the command by themselves.
        if (command_ != 0 && (info.ssi_code != SI_KERNEL || signal == SIGHUP)) ::kill(command_, signal);
    }

    [[nodiscard]] std::vector<pid_t> leftovers() const {
        auto children = cgroup::list_own_children();
        std::erase_if(children, [&](pid_t pid) { return std::ranges::count(inherited_, pid) > 0; });
        return children;
    }

    /// Returns whether none is left.
    bool await_leftovers(std::int64_t most_ms) {
        for (const auto until_ms = monotonic_ms() + most_ms; !leftovers().empty(); serve(100)) {
            if (is_hurried_ || monotonic_ms() >= until_ms) return false;
        }
        return true;
    }

    bool signal_leftovers(int signal) {
        bool any = group_.signal_others(signal);
        for (const pid_t pid : any ? std::vector<pid_t>{} : leftovers()) any = ::kill(pid, signal) == 0 || any;
        return any;
    }

    cgroup::JobGroup group_;
    Input& input_;
    /// From a shell that became this process. They are none of the command's.
    std::vector<pid_t> inherited_ = cgroup::list_own_children();
    sigset_t callers_mask_{};
    Fd signals_;
    pid_t witness_ = 0;
    pid_t command_ = 0;
    bool is_hurried_ = false;
    RunResult result_;
};

}  // namespace

RunResult run_in_group(const std::vector<std::string>& command, cgroup::JobGroup group, Input& input,
                       const BeforeStart& before_start) {
    Run run(std::move(group), input);
    run.start(command, before_start);
    return run.finish();
}

void exit_like(int wait_status) {
    if (WIFEXITED(wait_status)) std::exit(WEXITSTATUS(wait_status));
    const int signal = WTERMSIG(wait_status);
    ::prctl(PR_SET_DUMPABLE, 0);
    std::signal(signal, SIG_DFL);
    std::raise(signal);
    std::exit(128 + signal);
}

}  // namespace cgwarden
