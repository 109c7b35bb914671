#include "agent/runtime/docker_api.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/core/basic_stream.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include <deque>

namespace cgwarden {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using asio::awaitable;
using asio::use_awaitable;
using Stream = beast::basic_stream<asio::local::stream_protocol>;

constexpr std::chrono::seconds call_deadline{2};
constexpr std::chrono::seconds reconnect_pause{1};
constexpr int most_calls_at_once = 4;
/// {"type":["container"],"event":["start","rename","exec_create"]}
constexpr const char* events_target =
    "/events?filters=%7B%22type%22%3A%5B%22container%22%5D%2C%22event%22%3A%5B%22start%22%2C%22rename%22"
    "%2C%22exec_create%22%5D%7D";

}  // namespace

class DockerApi::Client {
public:
    Client(asio::io_context& context, std::string socket, std::optional<uid_t> owner,
           std::function<void(const EngineEvent&)> changed)
        : context_(context),
          socket_(std::move(socket)),
          owner_(owner),
          changed_(std::move(changed)),
          events_(context) {}

    void inspect(std::string id, std::function<void(Answer)> done) {
        calls_.push_back({std::move(id), std::move(done)});
        if (callers_ < most_calls_at_once) {
            ++callers_;
            asio::co_spawn(context_, serve_calls(), asio::detached);
        }
    }

    void want_events(bool wanted) {
        events_wanted_ = wanted;
        if (!wanted) events_.close();
        if (wanted && !std::exchange(following_, true)) asio::co_spawn(context_, follow_events(), asio::detached);
    }

private:
    struct Call {
        std::string id;
        std::function<void(Answer)> done;
    };

    /// Starts the deadline, which covers the reply too.
    awaitable<void> send(Stream& stream, std::string target) {
        stream.expires_after(call_deadline);
        const asio::local::stream_protocol::endpoint endpoint(socket_);
        co_await stream.async_connect(endpoint, use_awaitable);
        ucred peer{};
        socklen_t size = sizeof peer;
        // A user's socket path could be a link to root's daemon.
        if (owner_ && (::getsockopt(stream.socket().native_handle(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 ||
                       peer.uid != *owner_)) {
            throw std::runtime_error("it is not served by its owner");
        }
        http::request<http::empty_body> request(http::verb::get, target, 11);
        request.set(http::field::host, "localhost");
        request.keep_alive(false);
        co_await http::async_write(stream, request, use_awaitable);
    }

    awaitable<http::response<http::string_body>> get(std::string target) {
        Stream stream(context_);
        co_await send(stream, std::move(target));
        beast::flat_buffer buffer(max_runtime_reply_bytes);
        http::response_parser<http::string_body> parser;
        parser.body_limit(max_runtime_reply_bytes);
        co_await http::async_read(stream, buffer, parser, use_awaitable);
        co_return parser.release();
    }

    /// Every version has the few fields that are read, so the server's own is always a safe one to ask for.
    awaitable<std::string> versioned(std::string target) {
        if (!version_prefix_) {
            const auto pong = co_await get("/_ping");
            const std::string version(pong["Api-Version"]);
            const bool plausible =
                !version.empty() && version.size() < 8 && version.find_first_not_of("0123456789.") == std::string::npos;
            version_prefix_ = plausible ? "/v" + version : "";
        }
        co_return *version_prefix_ + target;
    }

    awaitable<Answer> ask(std::string id) {
        Answer answer{Lookup::failed};
        try {
            const auto target = co_await versioned("/containers/" + id + "/json");
            const auto reply = co_await get(target);
            if (reply.result() == http::status::ok) {
                answer = parse_engine_inspect(reply.body());
            } else if (reply.result() == http::status::not_found) {
                answer.lookup = Lookup::absent;
            } else {
                answer.problem = "HTTP status " + std::to_string(reply.result_int());
            }
        } catch (const boost::system::system_error& error) {
            if (error.code() == boost::system::errc::no_such_file_or_directory) answer.lookup = Lookup::absent;
            answer.problem = error.code().message();
        } catch (const std::exception& error) {
            answer.problem = error.what();
        }
        if (answer.lookup == Lookup::failed) {
            version_prefix_.reset();
            answer.problem = socket_ + ": " + answer.problem;
        }
        co_return answer;
    }

    awaitable<void> serve_calls() {
        while (!calls_.empty()) {
            const Call call = std::move(calls_.front());
            calls_.pop_front();
            const auto started = std::chrono::steady_clock::now();
            const Answer answer = co_await ask(call.id);
            call.done(answer);
            // If the daemon hangs, those in line learn it now, and not one deadline after another.
            if (answer.lookup == Lookup::failed && std::chrono::steady_clock::now() - started >= call_deadline) {
                for (const Call& waiting : std::exchange(calls_, {})) waiting.done(answer);
            }
        }
        --callers_;
    }

    awaitable<void> read_events(bool& missed_some) {
        const auto target = co_await versioned(events_target);
        co_await send(events_, target);
        beast::flat_buffer buffer(max_runtime_reply_bytes);
        http::response_parser<http::buffer_body> parser;
        parser.body_limit(std::numeric_limits<std::uint64_t>::max());
        co_await http::async_read_header(events_, buffer, parser, use_awaitable);
        if (parser.get().result() != http::status::ok) co_return;
        events_.expires_never();
        if (std::exchange(missed_some, false)) changed_({});

        std::string lines;
        std::array<char, 4096> block{};
        while (events_wanted_ && !parser.is_done() && lines.size() < max_runtime_reply_bytes) {
            parser.get().body().data = block.data();
            parser.get().body().size = block.size();
            boost::system::error_code error;
            co_await http::async_read_some(events_, buffer, parser, asio::redirect_error(use_awaitable, error));
            if (error && error != http::error::need_buffer) co_return;
            auto searched = lines.size();
            lines.append(block.data(), block.size() - parser.get().body().size);
            for (std::size_t end = 0; (end = lines.find('\n', searched)) != std::string::npos; searched = 0) {
                if (const auto event = parse_engine_event(std::string_view(lines).substr(0, end)); !event.id.empty())
                    changed_(event);
                lines.erase(0, end + 1);
            }
        }
    }

    awaitable<void> follow_events() {
        asio::steady_timer pause(context_);
        for (bool missed_some = false; events_wanted_; missed_some = true) {
            try {
                // Looking first keeps a host with no daemon from paying for an exception every second.
                if (::access(socket_.c_str(), F_OK) == 0) co_await read_events(missed_some);
            } catch (const std::exception&) {
                // The lookups report what is wrong with the daemon.
                version_prefix_.reset();
            }
            events_.close();
            pause.expires_after(reconnect_pause);
            co_await pause.async_wait(use_awaitable);
        }
        following_ = false;
    }

    asio::io_context& context_;
    std::string socket_;
    std::optional<uid_t> owner_;
    std::function<void(const EngineEvent&)> changed_;
    std::optional<std::string> version_prefix_;
    std::deque<Call> calls_;
    int callers_ = 0;
    Stream events_;
    bool events_wanted_ = false;
    bool following_ = false;
};

DockerApi::DockerApi(EventLoop& loop, std::string socket, std::optional<uid_t> owner,
                     std::function<void(const EngineEvent&)> changed)
    : client_(std::make_unique<Client>(loop.context(), std::move(socket), owner, std::move(changed))) {}
DockerApi::~DockerApi() = default;

void DockerApi::inspect(std::string id, std::function<void(Answer)> done) {
    client_->inspect(std::move(id), std::move(done));
}
void DockerApi::want_events(bool wanted) { client_->want_events(wanted); }

}  // namespace cgwarden
