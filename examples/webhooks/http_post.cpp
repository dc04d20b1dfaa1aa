#include "http_post.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>
#include <array>
#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace webhooks {
namespace {

template <class Number>
Number checked(Number result, const char* call) {
    if (result < 0) throw std::system_error{errno, std::generic_category(), call};
    return result;
}

struct Socket {
    Socket() = default;
    Socket(const Socket&) = delete;
    Socket& operator=(const Socket&) = delete;
    ~Socket() { ::close(descriptor); }

    int descriptor = checked(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
};

}  // namespace

int http_post(std::uint16_t port, std::string_view path, std::string_view message_id,
              std::string_view body, const std::stop_token& stop) {
    const Socket socket;
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_port = htons(port);
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    checked(::connect(socket.descriptor, reinterpret_cast<sockaddr*>(&address), sizeof address),
            "connect");
    // This makes the calls below return. It fails only if the connection has ended already.
    const std::stop_callback give_up{stop, [&] { (void)::shutdown(socket.descriptor, SHUT_RDWR); }};

    const std::string request =
        "POST " + std::string{path} + " HTTP/1.0\r\nIdempotency-Key: " + std::string{message_id} +
        "\r\nContent-Length: " + std::to_string(body.size()) + "\r\n\r\n" + std::string{body};
    for (std::string_view rest = request; !rest.empty();) {
        const ssize_t sent = ::send(socket.descriptor, rest.data(), rest.size(), MSG_NOSIGNAL);
        rest.remove_prefix(static_cast<std::size_t>(checked(sent, "send")));
    }
    // The answer starts like "HTTP/1.0 200".
    std::array<char, 12> start{};
    const ssize_t received = ::recv(socket.descriptor, start.data(), start.size(), MSG_WAITALL);
    if (checked(received, "recv") < std::ssize(start)) throw std::runtime_error{"no answer"};
    return std::stoi(std::string{start.end() - 3, start.end()});
}

}  // namespace webhooks
