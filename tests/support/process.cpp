#include "tests/support/process.hpp"

#include "tests/support/patience.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>
#include <array>
#include <cerrno>
#include <csignal>
#include <memory>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace streamfile::testing {
namespace {

/// Throws if a call that returns an error number has failed.
void require_zero(int number, const std::string& action) {
    if (number != 0) throw std::system_error(number, std::generic_category(), action);
}

/// Throws if a call that sets `errno` has failed.
void require(bool succeeded, const char* action) {
    if (!succeeded) require_zero(errno, action);
}

pid_t spawn(const Command& command, const std::array<int, 3>& streams) {
    posix_spawn_file_actions_t actions;
    require_zero(::posix_spawn_file_actions_init(&actions), "spawn actions");
    const std::unique_ptr<posix_spawn_file_actions_t, int (*)(posix_spawn_file_actions_t*)>
        actions_owner{&actions, ::posix_spawn_file_actions_destroy};
    for (int stream = 0; stream < 3; ++stream) {
        require_zero(::posix_spawn_file_actions_adddup2(&actions, streams[stream], stream), "dup2");
    }

    // The child would inherit ignored signals, so all are reset. This process ignores SIGPIPE, and
    // also SIGINT if it is a shell's background job.
    posix_spawnattr_t attributes;
    require_zero(::posix_spawnattr_init(&attributes), "spawn attributes");
    const std::unique_ptr<posix_spawnattr_t, int (*)(posix_spawnattr_t*)> attributes_owner{
        &attributes, ::posix_spawnattr_destroy};
    sigset_t all;
    require(::sigfillset(&all) == 0, "sigfillset");
    require_zero(::posix_spawnattr_setsigdefault(&attributes, &all), "default signals");
    require_zero(::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF), "spawn flags");

    Command words = command;
    std::vector<char*> arguments;
    for (std::string& word : words) arguments.push_back(word.data());
    arguments.push_back(nullptr);
    pid_t pid = 0;
    require_zero(
        ::posix_spawnp(&pid, arguments[0], &actions, &attributes, arguments.data(), environ),
        "start " + command.at(0));
    return pid;
}

}  // namespace

std::string built(std::string_view program) {
    return STREAMFILE_BUILD_DIR "/" + std::string{program};
}

void Child::End::reset(int descriptor) {
    const int old = std::exchange(descriptor_, descriptor);
    EXPECT_TRUE(old < 0 || ::close(old) == 0) << "cannot close a pipe";
}

Child::Child(const Command& command) : program_(command.at(0)) {
    require(std::signal(SIGPIPE, SIG_IGN) != SIG_ERR, "ignore SIGPIPE");
    End in;
    End out;
    End err;
    connect(in, in_);
    connect(out_, out);
    connect(err_, err);
    require(::fcntl(in_.get(), F_SETFL, O_NONBLOCK) == 0, "fcntl");
    pid_ = spawn(command, {in.get(), out.get(), err.get()});
}

Child::~Child() {
    if (pid_ == 0) return;
    EXPECT_TRUE(::kill(pid_, SIGKILL) == 0 && ::waitpid(pid_, nullptr, 0) == pid_)
        << "cannot end " << program_;
}

bool Child::write(std::string_view bytes) {
    while (in_ && !bytes.empty()) bytes = exchange(bytes);
    return bytes.empty();
}

void Child::close_input() {
    in_.reset();
}

std::optional<std::string> Child::read_line() {
    std::size_t end = 0;
    while ((end = finished_.out.find('\n', out_taken_bytes_)) == std::string::npos) {
        if (!out_) return std::nullopt;
        exchange();
    }
    const std::size_t start = std::exchange(out_taken_bytes_, end + 1);
    return finished_.out.substr(start, end - start);
}

void Child::close_output() {
    out_.reset();
}

void Child::signal(int number) const {
    if (pid_ == 0) throw std::logic_error(program_ + " has ended");
    require(::kill(pid_, number) == 0, "kill");
}

Finished Child::wait() {
    if (pid_ == 0) throw std::logic_error(program_ + " has ended");
    close_input();
    while (out_ || err_) exchange();
    int status = 0;
    while (::waitpid(pid_, &status, 0) < 0) require(errno == EINTR, "waitpid");
    pid_ = 0;
    finished_.status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    finished_.out.erase(0, out_taken_bytes_);
    return std::move(finished_);
}

void Child::connect(End& reading, End& writing) {
    std::array<int, 2> ends{};
    require(::pipe2(ends.data(), O_CLOEXEC) == 0, "pipe");
    reading.reset(ends[0]);
    writing.reset(ends[1]);
}

void Child::collect(End& from, std::string& into) {
    std::array<char, 65536> buffer;
    const ssize_t size = ::read(from.get(), buffer.data(), buffer.size());
    require(size >= 0, "read");
    if (size == 0) from.reset();
    into.append(buffer.data(), size);
}

std::string_view Child::exchange(std::string_view input) {
    std::array<pollfd, 3> pipes{{{input.empty() ? -1 : in_.get(), POLLOUT, 0},
                                 {out_.get(), POLLIN, 0},
                                 {err_.get(), POLLIN, 0}}};
    const int ready = ::poll(pipes.data(), pipes.size(), static_cast<int>(patience.count()));
    require(ready >= 0 || errno == EINTR, "poll");
    if (ready == 0) throw std::runtime_error(program_ + " hangs, having said: " + finished_.err);

    if (pipes[0].revents != 0) {
        const ssize_t size = ::write(in_.get(), input.data(), input.size());
        if (size >= 0) {
            input.remove_prefix(size);
        } else if (errno == EPIPE) {
            in_.reset();
        } else {
            require(errno == EAGAIN, "write");
        }
    }
    if (pipes[1].revents != 0) collect(out_, finished_.out);
    if (pipes[2].revents != 0) collect(err_, finished_.err);
    return input;
}

Finished run(const Command& command, std::string_view input) {
    Child child{command};
    child.write(input);
    return child.wait();
}

}  // namespace streamfile::testing
