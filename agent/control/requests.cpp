#include "agent/control/requests.hpp"

#include "agent/records/writer.hpp"
#include "cgroup/self_defence.hpp"

namespace cgwarden {

Reply reply_for(const std::exception& error) {
    return {dynamic_cast<const InputError*>(&error) != nullptr ? exit_bad_input : exit_failed, error.what()};
}

Task Requests::handle(const std::string& line, const ControlServer::Respond& respond) try {
    const Request request = parse_request(line);
    if (request.command != Command::admit) {
        add(request, respond);
        return {};
    }
    Callers& callers = agent_.warden.callers();
    const auto reply = [respond](const Reply& content) { respond(record_line("reply", content)); };
    return [&callers, ticket = callers.add(request.demand, request.wait_ms, reply)] { callers.withdraw(ticket); };
} catch (const std::exception& error) {
    respond(record_line("reply", reply_for(error)));
    return {};
}

void Requests::reload_unasked() {
    if (queue_.size() < 2 || queue_.back().first.command != Command::reload)
        add({Command::reload}, [](const std::string&) {});
}

void Requests::add(Request request, ControlServer::Respond respond) {
    queue_.emplace_back(std::move(request), std::move(respond));
    if (queue_.size() == 1) serve_first();
}

template <class Result>
void Requests::off_loop(std::function<Result()> work, std::function<void(std::future<Result>&)> then) {
    worker_.run([this, work = std::move(work), then = std::move(then)] {
        cgroup::lower_thread_priority();
        // By reference, so that what the work holds is freed on this thread.
        std::packaged_task<Result()> task(std::cref(work));
        const auto result = std::make_shared<std::future<Result>>(task.get_future());
        task();
        loop_.post([result, then] { then(*result); });
    });
}

void Requests::serve_first() try {
    const Request& request = queue_.front().first;
    if (request.command == Command::reload) {
        return off_loop<Config>(
            [this] { return load_config(config_path_); },
            [this](std::future<Config>& next) {
                agent_.reload(next, [this](const Reply& reply) { finish_first(record_line("reply", reply)); });
            });
    }
    off_loop<std::string>(prepare_answer(request, agent_.warden, agent_.config, agent_.dropped_records()),
                          [this](std::future<std::string>& lines) { finish_first(lines.get()); });
} catch (const std::exception& error) {
    finish_first(record_line("reply", reply_for(error)));
}

void Requests::finish_first(std::string lines) {
    queue_.front().second(std::move(lines));
    queue_.pop_front();
    if (!queue_.empty()) serve_first();
}

}  // namespace cgwarden
