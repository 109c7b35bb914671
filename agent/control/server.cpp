#include "agent/control/server.hpp"

#include "agent/base/errors.hpp"
#include "agent/control/request.hpp"
#include "agent/core/callers.hpp"
#include "agent/records/writer.hpp"
#include "cgroup/descriptors.hpp"

#include <boost/asio/io_context.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/read_until.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>

#include <list>

namespace cgwarden {
namespace {

namespace asio = boost::asio;
using Local = asio::local::stream_protocol;
using boost::system::error_code;

/// Beside those who wait in `admit`.
constexpr std::size_t most_other_callers = 32;
/// For all the answers that callers have yet to read.
constexpr std::size_t most_unread_bytes = std::size_t{32} << 20;
constexpr std::chrono::seconds patience{5};

bool is_allowed(int socket, std::optional<gid_t> group) {
    ucred peer{};
    socklen_t size = sizeof peer;
    if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return false;
    if (peer.uid == 0 || peer.uid == ::geteuid() || peer.gid == group) return true;
    // The first call only tells how many supplementary groups there are.
    size = 0;
    ::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, nullptr, &size);
    std::vector<gid_t> groups(size / sizeof(gid_t));
    return group && ::getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &size) == 0 &&
           std::ranges::count(groups, *group) > 0;
}

class Connection : public std::enable_shared_from_this<Connection> {
public:
    explicit Connection(Local::socket socket) : socket_(std::move(socket)), deadline_(socket_.get_executor()) {}

    void start(const ControlServer::Handle& handle, const Task& before_answer) {
        const auto on_request = [self = shared_from_this(), &handle, before_answer](error_code error,
                                                                                    std::size_t size) {
            if (error == asio::error::not_found)
                return self->refuse(exit_bad_input, "the request is longer than 8 KiB");
            if (error) return self->close();
            self->deadline_.cancel();
            self->has_request_ = true;
            self->hung_up_ = handle(self->request_.substr(0, size), [self, before_answer](std::string lines) {
                before_answer();
                self->respond(std::move(lines));
            });
            if (self->hung_up_) self->await_hang_up();
        };
        set_deadline();
        asio::async_read_until(socket_, asio::dynamic_buffer(request_, max_request_bytes), '\n', on_request);
    }

    void refuse(int status, const std::string& message) { respond(record_line("reply", Reply{status, message})); }

    void close() {
        error_code ignored;
        socket_.close(ignored);
        deadline_.cancel();
    }

    /// Whether it is the caller who is keeping us waiting.
    [[nodiscard]] bool is_stalling() const {
        error_code ignored;
        return socket_.is_open() && (has_request_ ? !answer_.empty() : socket_.available(ignored) == 0);
    }
    [[nodiscard]] std::size_t unread_bytes() const { return socket_.is_open() ? answer_.size() : 0; }

private:
    void respond(std::string lines) {
        answer_ = std::move(lines);
        set_deadline();
        asio::async_write(socket_, asio::buffer(answer_),
                          [self = shared_from_this()](error_code, std::size_t) { self->close(); });
    }

    void await_hang_up() {
        socket_.async_read_some(asio::buffer(request_), [self = shared_from_this()](error_code, std::size_t) {
            if (!self->answer_.empty()) return;
            self->close();
            self->hung_up_();
        });
    }

    void set_deadline() {
        deadline_.expires_after(patience);
        deadline_.async_wait([self = shared_from_this()](error_code error) {
            if (!error && self->is_stalling()) self->close();
        });
    }

    Local::socket socket_;
    asio::steady_timer deadline_;
    std::string request_;
    std::string answer_;
    bool has_request_ = false;
    Task hung_up_;
};

}  // namespace

class ControlServer::Listener {
public:
    Listener(asio::io_context& context, std::string path, Handle handle)
        : path_(std::move(path)), handle_(std::move(handle)), acceptor_(context), pause_(context) {
        // The state directory's lock shows that a socket found here is a dead agent's.
        ::unlink(path_.c_str());
        acceptor_.open();
        acceptor_.bind(Local::endpoint(path_));
        // Anybody may connect, and is then checked: handing the file to a group would take the right to chown.
        ::chmod(path_.c_str(), 0666);
        acceptor_.listen();
        accept();
    }
    ~Listener() { ::unlink(path_.c_str()); }

    void admit_group(std::optional<gid_t> group) { group_ = group; }

private:
    void accept() {
        acceptor_.async_accept([this](error_code error, Local::socket socket) {
            if (error == asio::error::operation_aborted) return;
            if (!error) {
                const bool allowed = is_allowed(socket.native_handle(), group_);
                const auto newcomer = std::make_shared<Connection>(std::move(socket));
                if (allowed) welcome(newcomer);
                if (!allowed) newcomer->refuse(status_denied, "only root and the [admission] group may ask the agent");
                return accept();
            }
            // Out of descriptors: trying again at once would spin.
            pause_.expires_after(std::chrono::milliseconds(100));
            pause_.async_wait([this](error_code cancelled) {
                if (!cancelled) accept();
            });
        });
    }

    void welcome(const std::shared_ptr<Connection>& newcomer) {
        connections_.remove_if([](const auto& connection) { return connection.expired(); });
        using cgroup::connections_allowed;
        if (connections_.size() >=
            connections_allowed(most_waiting_callers) + connections_allowed(most_other_callers)) {
            // The caller who has stalled the longest makes way.
            const auto stalling =
                std::ranges::find_if(connections_, [](auto& one) { return one.lock()->is_stalling(); });
            if (stalling == connections_.end()) return newcomer->refuse(exit_failed, "the agent has too many callers");
            stalling->lock()->close();
            connections_.erase(stalling);
        }
        connections_.push_back(newcomer);
        newcomer->start(handle_, [this] { shed_unread_answers(); });
    }

    void shed_unread_answers() {
        std::size_t bytes = 0;
        for (auto newest = connections_.rbegin(); newest != connections_.rend(); ++newest) {
            const auto one = newest->lock();
            if (one && one->unread_bytes() > 0 && (bytes += one->unread_bytes()) > most_unread_bytes) one->close();
        }
    }

    std::string path_;
    Handle handle_;
    std::optional<gid_t> group_;
    Local::acceptor acceptor_;
    asio::steady_timer pause_;
    std::list<std::weak_ptr<Connection>> connections_;
};

ControlServer::ControlServer(EventLoop& loop, std::string path, Handle handle)
    : listener_(std::make_unique<Listener>(loop.context(), std::move(path), std::move(handle))) {}
ControlServer::~ControlServer() = default;

void ControlServer::admit_group(std::optional<gid_t> group) { listener_->admit_group(group); }

}  // namespace cgwarden
