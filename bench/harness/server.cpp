#include "bench/harness/server.hpp"

#include "bench/harness/interruption.hpp"
#include "format/errors/try.hpp"
#include "tools/cli/diagnostics.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>
#include <thread>

namespace streamfile::bench {
namespace {

using tools::errno_failure;

constexpr int most_connection_tries = 3000;
constexpr std::chrono::milliseconds connection_pause{10};

Result<detail::Descriptor> tcp_socket() {
    detail::Descriptor socket{::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    if (!socket) return errno_failure(errno, "create a socket");
    return socket;
}

Result<sockaddr_in> free_address() {
    sockaddr_in address{
        .sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
    auto* const any = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    const detail::Descriptor socket = SF_TRY(tcp_socket());
    if (::bind(socket.get(), any, size) < 0 || ::getsockname(socket.get(), any, &size) < 0) {
        return errno_failure(errno, "find a free port");
    }
    return address;
}

}  // namespace

std::optional<std::filesystem::path> Server::find(std::string_view program) {
    for (const char* folder : {"/usr/bin", "/usr/sbin"}) {
        std::filesystem::path path = std::filesystem::path{folder} / program;
        if (::access(path.c_str(), X_OK) == 0) return path;
    }
    return std::nullopt;
}

Result<Server> Server::start(const std::filesystem::path& program,
                             std::vector<std::string> arguments) {
    const sockaddr_in address = SF_TRY(free_address());
    const std::uint16_t port = ntohs(address.sin_port);
    arguments.insert(arguments.begin(), {program.string(), "--port", std::to_string(port)});
    std::vector<char*> words;
    words.reserve(arguments.size() + 1);
    for (std::string& argument : arguments) words.push_back(argument.data());
    words.push_back(nullptr);
    ChildProcess process =
        SF_TRY(ChildProcess::start([&](const ChildProcess::Parent&) -> Result<void> {
            ::execv(program.c_str(), words.data());
            return errno_failure(errno, "run " + program.string());
        }));
    for (int tries = 0; tries < most_connection_tries; ++tries) {
        const detail::Descriptor socket = SF_TRY(tcp_socket());
        if (::connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) ==
            0) {
            return Server{std::move(process), port};
        }
        SF_TRY(check_not_interrupted());
        if (errno != ECONNREFUSED) return errno_failure(errno, "connect to " + program.string());
        std::this_thread::sleep_for(connection_pause);
    }
    return detail::fail(ErrorCode::timeout, "{} did not start", program.string());
}

}  // namespace streamfile::bench
