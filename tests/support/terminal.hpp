#pragma once

#include "engine/io/descriptor.hpp"
#include "tests/support/tool_fixture.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>
#include <array>
#include <csignal>
#include <cstdlib>
#include <system_error>

namespace streamfile::testing {

/// A pseudo-terminal. The test plays its user: it types keys and reads what programs print.
class Terminal {
public:
    Terminal() : own_end_(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC)) {
        require(own_end_ && ::grantpt(own_end_.get()) == 0 && ::unlockpt(own_end_.get()) == 0 &&
                ::ptsname_r(own_end_.get(), path_.data(), path_.size()) == 0);
        other_end_ = detail::Descriptor::open(path_.data(), O_RDWR | O_NOCTTY);
        require(other_end_.get() >= 0);
    }

    /// Returns a command that runs the script in a shell with job control on this terminal.
    [[nodiscard]] Command session(std::string_view script, const Command& command) const {
        const std::string start = fmt::format("exec <{0} >{0} 2>&1; set -m; ", path_.data());
        return joined({"setsid"}, in_shell(start + std::string{script}, command));
    }

    void resize(unsigned short columns, unsigned short rows) const {
        const winsize size{rows, columns, 0, 0};
        require(::ioctl(own_end_.get(), TIOCSWINSZ, &size) == 0);
    }

    void type(char key) const { require(::write(own_end_.get(), &key, 1) == 1); }

    void signal_foreground(int number) const {
        const pid_t group = ::tcgetpgrp(own_end_.get());
        require(group > 1 && ::kill(-group, number) == 0);
    }

    [[nodiscard]] bool echoes_and_edits_lines() const {
        termios modes{};
        require(::tcgetattr(other_end_.get(), &modes) == 0);
        return (modes.c_lflag & (ECHO | ICANON)) == (ECHO | ICANON);
    }

    /// Waits until `end` is printed, and returns the unread output up to and including it.
    std::string read_through(std::string_view end) {
        while (unread_.find(end) == std::string::npos) {
            pollfd input{own_end_.get(), POLLIN, 0};
            if (::poll(&input, 1, 60'000) != 1) throw std::runtime_error("stuck at: " + unread_);
            std::array<char, 4096> bytes{};
            const ssize_t size = ::read(own_end_.get(), bytes.data(), bytes.size());
            require(size > 0);
            unread_.append(bytes.data(), size);
        }
        std::string taken = unread_.substr(0, unread_.find(end) + end.size());
        unread_.erase(0, taken.size());
        return taken;
    }

private:
    static void require(bool succeeded) {
        if (!succeeded) throw std::system_error(errno, std::generic_category(), "terminal");
    }

    detail::Descriptor own_end_;
    detail::Descriptor other_end_;
    std::array<char, 64> path_{};
    std::string unread_;
};

}  // namespace streamfile::testing
