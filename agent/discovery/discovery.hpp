// Which containers and services exist. It returns events, and keeps nothing that is measured.
#pragma once

#include "agent/discovery/profile.hpp"
#include "agent/runtime/directory.hpp"
#include "cgroup/descriptors.hpp"
#include "cgroup/systemd.hpp"
#include "cgroup/tree.hpp"

#include <unordered_set>

namespace cgwarden {

/// Nothing that is reported is older than this.
inline constexpr std::int64_t staleness_limit_ms = 10'000;

/// The cgroup of a container or a service, whether or not anything runs in it.
struct ContainerCgroup {
    cgroup::Reader reader;
    Facts facts;
    policy::Instance instance = 0;  ///< 0 while it is empty.
    /// The processes that were told to end. If others take their place, that is a new container.
    std::optional<std::vector<pid_t>> signalled_pids = {};
    bool watched = false;
    bool is_pause = false;  ///< A pod's sandbox with nothing of substance in it.
    bool is_removed = false;
    // For polling it while it is empty.
    policy::Count cpu_time_ns = {};
    std::int64_t poll_due_ms = 0;
};

/// A pause process needs well under a mebibyte. Under gVisor or Kata, the sandbox holds the whole pod's memory.
[[nodiscard]] inline bool is_mere_pause(policy::Count used_bytes) { return used_bytes < 32 * policy::mebibyte; }

/// What finding containers and reading them both draw on.
struct Context {
    EventLoop& loop;
    const Clock& clock;
    const Config& config;
    const cgroup::Mounts& mounts;
    Warn warn;
    cgroup::Host host{config.node.proc_root};
    cgroup::DescriptorBudget budget{cgroup::descriptors_to_spare()};
};

class Discovery {
public:
    using Cgroup = std::shared_ptr<ContainerCgroup>;
    struct Event {
        enum class Kind {
            arrived,
            identified,  ///< Its runtime has answered.
            changed,     ///< In its settings or its processes.
            visited,     ///< Its runtime is about to run a command in it.
            emptied,
            gone,    ///< Its cgroup has been removed, or other processes have taken it over.
            branch,  ///< A setting of the cgroup at `path` has changed.
        };
        Kind kind;
        Cgroup cgroup;
        std::string path = {};
    };
    /// Each batch must be dealt with before the next call.
    using Events = std::vector<Event>;

    explicit Discovery(Context& context);

    void keep_identities_in(const std::string& path) { directory_.keep_answers_in(path); }
    /// `wake` is called from the loop whenever `catch_up` may have something to tell.
    void listen(Task wake);

    /// What the kernel and the runtimes have announced.
    [[nodiscard]] Events catch_up();
    /// Looks into the empty cgroups that could have filled unannounced, and asks silent runtimes again.
    [[nodiscard]] Events poll();
    /// For a victim whose cgroup cannot be watched.
    [[nodiscard]] Events check_members(const Cgroup& cgroup);
    /// Call for `gone`, and when a container is found to have ended. Tells of its successor, if there is one.
    [[nodiscard]] Events retire(const Cgroup& cgroup);

    /// Starts a walk of the tree if one is due, or if `rules_changed`.
    void begin_rescan(bool rules_changed);
    [[nodiscard]] Events continue_rescan() { return interpret(tree_.continue_rescan()); }

    /// Tries again to have its changes announced.
    void watch(ContainerCgroup& cgroup) {
        cgroup.watched = tree_.watch_container(cgroup.facts.cgroup, cgroup.facts.match);
    }
    [[nodiscard]] bool is_running(const std::string& path) const {
        const auto found = by_path_.find(path);
        return found != by_path_.end() && found->second->instance != 0;
    }
    [[nodiscard]] const cgroup::Tree& tree() const { return tree_; }

private:
    Events interpret(const std::vector<cgroup::TreeEvent>& tree_events);
    bool start_if_populated(const Cgroup& cgroup, Events& events);
    void take_answer(policy::Instance instance, const Answer& answer);
    void take_visit(policy::Instance instance);
    void await_tree();

    Context& context_;
    cgroup::Tree tree_;
    Directory directory_;
    const bool systemd_can_weigh_ =
        cgroup::Systemd::manages(context_.mounts) && context_.mounts.offers(cgroup::Controller::cpu);

    std::unordered_map<std::string_view, Cgroup> by_path_;
    std::unordered_map<policy::Instance, Cgroup> by_instance_;
    std::unordered_set<Cgroup> empty_;
    std::unordered_set<std::string_view> ids_;
    std::vector<std::pair<policy::Instance, Answer>> answers_;
    std::vector<policy::Instance> visited_;
    /// Empty cgroups that have just changed, and until when they are polled quickly.
    std::deque<std::pair<Cgroup, std::int64_t>> expected_;
    policy::Instance last_instance_ = 0;
    std::int64_t rescan_due_ms_ = 0;

    Task wake_ = [] {};
    std::optional<Readable> tree_readable_;
    Timer listening_pause_{context_.loop};
    Timer poll_timer_{context_.loop};
};

}  // namespace cgwarden
