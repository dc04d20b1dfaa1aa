#include "tests/runtime/pubsub/relay.hpp"

#include <netinet/in.h>
#include <poll.h>
#include <unistd.h>
#include <array>
#include <system_error>
#include <vector>

namespace streamfile::testing::pubsub {
namespace {

int or_throw(int result) {
    if (result < 0) throw std::system_error{errno, std::generic_category(), "relay"};
    return result;
}

int new_socket() {
    return or_throw(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
}

sockaddr_in loopback(int port) {
    return {AF_INET, htons(static_cast<std::uint16_t>(port)), {htonl(INADDR_LOOPBACK)}, {}};
}

bool pass_bytes(int from, int to) {
    std::array<char, 16'384> bytes;
    const ssize_t size = read(from, bytes.data(), bytes.size());
    return size > 0 && send(to, bytes.data(), size, MSG_NOSIGNAL) == size;
}

}  // namespace

Relay::Relay(const std::string& to) : listener_(new_socket()) {
    sockaddr_in address = loopback(0);
    socklen_t size = sizeof address;
    or_throw(bind(listener_, reinterpret_cast<sockaddr*>(&address), size));
    or_throw(listen(listener_, 16));
    or_throw(getsockname(listener_, reinterpret_cast<sockaddr*>(&address), &size));
    address_ = "127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    const int port = std::stoi(to.substr(to.find(':') + 1));
    thread_ = std::jthread{[this, port](const std::stop_token& stop) { run(stop, port); }};
}

Relay::~Relay() {
    thread_ = {};
    close(listener_);
}

void Relay::run(const std::stop_token& stop, int port) const {
    // The listener, and then the two ends of each connection.
    std::vector<pollfd> ends{{listener_, POLLIN, 0}};
    do {
        or_throw(poll(ends.data(), ends.size(), 10));
        if (ends[0].revents != 0) {
            const sockaddr_in address = loopback(port);
            ends.push_back(
                {or_throw(accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)), POLLIN, 0});
            ends.push_back({new_socket(), POLLIN, 0});
            or_throw(connect(ends.back().fd, reinterpret_cast<const sockaddr*>(&address),
                             sizeof address));
        }
        for (auto near = ends.begin() + 1; near != ends.end();) {
            const auto far = near + 1;
            if (!cut_ && (near->revents == 0 || pass_bytes(near->fd, far->fd)) &&
                (far->revents == 0 || pass_bytes(far->fd, near->fd))) {
                near += 2;
                continue;
            }
            close(near->fd);
            close(far->fd);
            near = ends.erase(near, far + 1);
        }
    } while (!stop.stop_requested());
    for (auto end = ends.begin() + 1; end != ends.end(); ++end) close(end->fd);
}

}  // namespace streamfile::testing::pubsub
