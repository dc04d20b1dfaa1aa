#pragma once

#include "bench/harness/child_process.hpp"

#include <filesystem>
#include <optional>
#include <vector>

namespace streamfile::bench {

inline constexpr const char* loopback = "127.0.0.1";

/// A server on the loopback address, which is killed when this object is destroyed.
struct Server {
    /// Looks for the program where Debian's package puts it.
    static std::optional<std::filesystem::path> find(std::string_view program);
    /// Runs the program with `arguments`, and with `--port` and a free port. Returns once that port
    /// takes connections.
    static Result<Server> start(const std::filesystem::path& program,
                                std::vector<std::string> arguments);

    ChildProcess process;
    std::uint16_t port = 0;
};

}  // namespace streamfile::bench
