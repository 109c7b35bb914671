#include "agent/runtime/directory.hpp"

#include "agent/runtime/files.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace cgwarden {
namespace {

using cgroup::Runtime;

constexpr std::size_t most_departed = 32;
constexpr int most_retries_when_absent = 3;
constexpr std::int64_t first_retry_ms = 500;
constexpr int most_retry_doublings = 4;

bool can_be_asked(Runtime runtime) {
    return runtime == Runtime::docker || runtime == Runtime::podman || runtime == Runtime::containerd ||
           runtime == Runtime::crio;
}

/// Empty for runtimes with no Engine API. A rootless container is only ever looked up with its own user's daemon.
std::string socket_for(const cgroup::Match& container, const RuntimePaths& paths) {
    const bool is_docker = container.runtime == Runtime::docker;
    if (!is_docker && container.runtime != Runtime::podman) return {};
    if (!container.rootless_user) return is_docker ? paths.docker_socket : paths.podman_socket;
    return fmt::format("/run/user/{}/{}", *container.rootless_user, is_docker ? "docker.sock" : "podman/podman.sock");
}

}  // namespace

Directory::Directory(EventLoop& loop, const RuntimePaths& paths, Answered answered, Visited visited, Warn warn)
    : loop_(loop),
      paths_(paths),
      answered_(std::move(answered)),
      visited_(std::move(visited)),
      warn_(std::move(warn)) {}

void Directory::take_event(const Source& source, const EngineEvent& event) {
    for (const auto& [instance, followed] : followed_) {
        if (followed.source != &source || (!event.id.empty() && event.id != followed.container.id)) continue;
        // The listener may change who is followed.
        if (event.is_exec) return visited_(instance);
        ask(instance);
    }
}

Directory::Source* Directory::source_for(const cgroup::Match& container) {
    const auto socket = socket_for(container, paths_);
    if (socket.empty()) return nullptr;
    Source& source = sources_[socket];
    if (!source.api) {
        source.api =
            std::make_unique<DockerApi>(loop_, socket, container.rootless_user,
                                        [this, &source](const EngineEvent& event) { take_event(source, event); });
    }
    return &source;
}

void Directory::attach_source(Followed& followed) {
    followed.source = source_for(followed.container);
    if (followed.source != nullptr && followed.source->followers++ == 0) followed.source->api->want_events(true);
}

void Directory::keep_answers_in(const std::string& path) {
    store_.emplace(path, [this] {
        IdentityStore::Entries entries;
        for (const auto& [instance, followed] : followed_) {
            if (followed.source != nullptr && followed.answer.identity)
                entries.emplace_back(&followed.container, followed.answer.identity.get());
        }
        return entries;
    });
}

Answer Directory::follow(policy::Instance instance, const cgroup::Match& container) {
    if (!can_be_asked(container.runtime)) return {Lookup::found};
    Followed& followed = followed_[instance] = {container};
    attach_source(followed);
    if (auto identity = store_ ? store_->recall(container) : nullptr)
        followed.answer = {Lookup::found, std::move(identity)};
    for (const Followed& earlier : departed_) {
        if (earlier.container.id != container.id || earlier.container.rootless_user != container.rootless_user)
            continue;
        Identity identity = *earlier.answer.identity;
        identity.started_unix_ms.reset();
        followed.answer = {Lookup::found, std::make_shared<const Identity>(std::move(identity))};
    }
    ask(instance);
    return followed.answer;
}

void Directory::forget(policy::Instance instance) {
    auto gone = followed_.extract(instance);
    if (!gone) return;
    retry_at_ms_.erase(instance);
    Followed& followed = gone.mapped();
    if (followed.source != nullptr && --followed.source->followers == 0) followed.source->api->want_events(false);
    if (followed.answer.identity) departed_.push_back(std::move(followed));
    if (departed_.size() > most_departed) departed_.pop_front();
}

void Directory::retry_due_lookups(std::int64_t now_ms) {
    if (store_) store_->drop_unrecalled();
    std::erase_if(retry_at_ms_, [&](const auto& retry) {
        if (retry.second <= now_ms) ask(retry.first);
        return retry.second <= now_ms;
    });
}

void Directory::ask(policy::Instance instance) {
    Followed& followed = followed_.at(instance);
    followed.ask_again = std::exchange(followed.asking, true);
    if (followed.ask_again) return;
    if (followed.source == nullptr) return ask_files(instance, {Lookup::absent});
    followed.source->api->inspect(followed.container.id,
                                  [this, instance, runtime = followed.container.runtime](Answer answer) {
                                      if (answer.lookup == Lookup::found || runtime == Runtime::docker)
                                          return conclude(instance, answer);
                                      ask_files(instance, std::move(answer));
                                  });
}

void Directory::ask_files(policy::Instance instance, Answer from_engine) {
    const auto followed = followed_.find(instance);
    if (followed == followed_.end()) return;
    const cgroup::Match& container = followed->second.container;
    (container.rootless_user ? user_files_ : root_files_)
        .run([this, instance, container, paths = paths_, from_engine = std::move(from_engine)] {
            const Answer answer = identify_from_files(container, paths);
            loop_.post([this, instance,
                        best = answer.lookup == Lookup::absent && !answer.made_by_docker ? from_engine : answer] {
                conclude(instance, best);
            });
        });
}

void Directory::conclude(policy::Instance instance, const Answer& answer) {
    const auto found = followed_.find(instance);
    if (found == followed_.end()) return;
    Followed& followed = found->second;
    followed.asking = false;
    if (answer.made_by_docker) {
        followed.container.runtime = Runtime::docker;
        attach_source(followed);
        return ask(instance);
    }
    // A daemon is often slow to answer about a container that it is still starting.
    if (answer.lookup == Lookup::failed && followed.failures > 0) {
        warn_(fmt::format(
            "cannot ask {} about its containers ({}); they are measured, and left alone unless a rule decides",
            cgroup::name_of(followed.container.runtime), answer.problem));
    }
    if (answer.lookup == Lookup::absent && followed.container.qos != cgroup::Qos::none && followed.failures == 1)
        warn_("cannot find out who some pods' containers are, so they are never preempted; `cgwarden check` says why");
    if (answer.lookup == Lookup::found) {
        followed.failures = 0;
        if (store_ && followed.source != nullptr)
            store_->remember(followed.container, *answer.identity, followed_.size());
    } else if (answer.lookup == Lookup::failed || followed.failures < most_retries_when_absent) {
        retry_at_ms_[instance] =
            monotonic_ms() + (first_retry_ms << std::min(followed.failures++, most_retry_doublings));
    }
    if (followed.ask_again) ask(instance);
    // What was once known stays known while the daemon is away.
    if (answer.lookup != Lookup::found &&
        (followed.answer.lookup == Lookup::found || followed.answer.lookup == answer.lookup))
        return;
    followed.answer = answer;
    followed.answer.made_by_docker = followed.container.runtime == Runtime::docker;
    answered_(instance, Answer(followed.answer));
}

}  // namespace cgwarden
