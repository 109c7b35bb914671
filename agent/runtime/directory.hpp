// Finds out who containers are, from whichever source their runtime has, and keeps the answers current.
#pragma once

#include "agent/base/errors.hpp"
#include "agent/config/config.hpp"
#include "agent/runtime/docker_api.hpp"
#include "agent/runtime/identity_store.hpp"
#include "cgroup/patterns.hpp"

#include <deque>

namespace cgwarden {

class Directory {
public:
    using Answered = std::function<void(policy::Instance, const Answer&)>;
    /// Its runtime is about to run a command in the container.
    using Visited = std::function<void(policy::Instance)>;

    Directory(EventLoop& loop, const RuntimePaths& paths, Answered answered, Visited visited, Warn warn);

    /// Call before the first `follow`. Answers then outlast the process.
    void keep_answers_in(const std::string& path);

    /// Returns what is known at once. Anything later goes to `answered`, never from within this call.
    Answer follow(policy::Instance instance, const cgroup::Match& container);
    void forget(policy::Instance instance);

    void retry_due_lookups(std::int64_t now_ms);

private:
    struct Source {
        std::unique_ptr<DockerApi> api;
        std::size_t followers = 0;
    };
    struct Followed {
        cgroup::Match container;
        Source* source = nullptr;
        Answer answer = {};
        int failures = 0;
        bool asking = false;
        bool ask_again = false;
    };

    Source* source_for(const cgroup::Match& container);
    void take_event(const Source& source, const EngineEvent& event);
    void attach_source(Followed& followed);
    void ask(policy::Instance instance);
    void ask_files(policy::Instance instance, Answer from_engine);
    void conclude(policy::Instance instance, const Answer& answer);

    EventLoop& loop_;
    const RuntimePaths& paths_;
    Answered answered_;
    Visited visited_;
    Warn warn_;
    std::map<std::string, Source> sources_;
    std::map<policy::Instance, Followed> followed_;
    std::map<policy::Instance, std::int64_t> retry_at_ms_;
    /// A container that its restart policy brings back is known from its first moment.
    std::deque<Followed> departed_;
    std::optional<IdentityStore> store_;
    /// Apart, so that a user's slow home directory cannot hold up root's containers.
    Worker root_files_;
    Worker user_files_;
};

}  // namespace cgwarden
