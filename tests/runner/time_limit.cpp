// usage: time-limit SECONDS COMMAND...
//
// Runs a command, and exits with its status, or with 124 if its time ran out. Unlike timeout(1) it
// then kills every descendant, also those that have left the process group or the session. It does
// the same when it is interrupted, or when its own parent dies.

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <system_error>

namespace {

constexpr int timed_out = 124;
constexpr int could_not_run = 125;
constexpr int signalled = 128;

void require(bool succeeded, const char* action) {
    if (!succeeded) throw std::system_error(errno, std::generic_category(), action);
}

sigset_t awaited_signals() {
    sigset_t signals;
    require(::sigemptyset(&signals) == 0, "sigemptyset");
    for (const int number : {SIGCHLD, SIGALRM, SIGTERM, SIGINT, SIGHUP}) {
        struct sigaction inherited{};
        require(::sigaction(number, nullptr, &inherited) == 0, "sigaction");
        if (number == SIGHUP && inherited.sa_handler == SIG_IGN) continue;  // Under nohup.
        require(::sigaddset(&signals, number) == 0, "sigaddset");
    }
    return signals;
}

int run(unsigned limit_seconds, char** command) {
    const sigset_t awaited = awaited_signals();
    sigset_t inherited;
    require(::sigprocmask(SIG_BLOCK, &awaited, &inherited) == 0, "sigprocmask");
    require(::prctl(PR_SET_PDEATHSIG, SIGTERM) == 0, "watch the parent");
    require(::prctl(PR_SET_CHILD_SUBREAPER, 1) == 0, "adopt orphans");
    const pid_t child = ::fork();
    require(child >= 0, "fork");
    if (child == 0) {
        require(::sigprocmask(SIG_SETMASK, &inherited, nullptr) == 0, "sigprocmask");
        require(::execvp(command[0], command) == 0, command[0]);
    }

    ::alarm(limit_seconds);
    while (true) {
        int number = 0;
        errno = ::sigwait(&awaited, &number);
        require(errno == 0, "sigwait");
        if (number != SIGCHLD) return number == SIGALRM ? timed_out : signalled + number;
        int status = 0;
        while (const pid_t ended = ::waitpid(-1, &status, WNOHANG)) {
            require(ended > 0, "waitpid");
            if (ended != child) continue;
            return WIFEXITED(status) ? WEXITSTATUS(status) : signalled + WTERMSIG(status);
        }
    }
}

/// Kills every child. None is reaped meanwhile, so none of their ids can go to another process.
void kill_children() {
    const std::string mark = "PPid:\t" + std::to_string(::getpid());
    for (const std::filesystem::path& process : std::filesystem::directory_iterator{"/proc"}) {
        // An entry that cannot be read is not a process, or is one that has just been reaped.
        std::ifstream status{process / "status"};
        for (std::string line; std::getline(status, line);) {
            if (line == mark) require(::kill(std::stoi(process.filename()), SIGKILL) == 0, "kill");
        }
    }
}

/// Kills children in rounds. This process adopts the children of each one that dies, and kills them
/// in the next round.
void kill_descendants() {
    for (pid_t ended = 0; (ended = ::waitpid(-1, nullptr, WNOHANG)) >= 0;) {
        if (ended > 0) continue;
        kill_children();
        require(::wait(nullptr) > 0, "wait");
    }
    require(errno == ECHILD, "waitpid");
}

}  // namespace

int main(int argc, char** argv) {
    if (argc < 3) {
        std::cerr << "usage: time-limit SECONDS COMMAND...\n";
        return could_not_run;
    }
    try {
        const int status = run(static_cast<unsigned>(std::stoul(argv[1])), argv + 2);
        kill_descendants();
        return status;
    } catch (const std::exception& error) {
        std::cerr << "time-limit: " << error.what() << '\n';
        return could_not_run;
    }
}
