#pragma once

#include "engine/threads/mutex.hpp"
#include "tools/ctl/supervision.hpp"

#include <streamfile/error.hpp>

#include <sys/types.h>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace streamfile::tools {

/// Runs one command, any number of times and from any number of threads.
///
/// A child shares this process's standard output and, unless `Supervision` says otherwise, its
/// standard error and process group. Apart from its
/// own standard input it has no other descriptor, and no signal is blocked or ignored in it.
class ChildProcesses {
public:
    /// How a child ended. Exactly one of the first two fields is set.
    struct Ending {
        std::optional<int> exit_status;
        std::optional<int> signal;
        Observed observed = {};
    };

    /// Which children `signal` sends to.
    enum class Reach : std::uint8_t {
        all,
        /// Only the children that have left this process's group. Use it for a signal that the
        /// whole group has already received.
        other_groups,
    };

    /// `command` is a program and its arguments. A program with no slash is looked up on `PATH`.
    ChildProcesses(std::vector<std::string> command, Supervision supervision);

    /// Prepares this process for starting children. Fails if the program is missing or not
    /// executable. Call it before this process opens any descriptor, and open all later ones
    /// close-on-exec.
    Result<void> prepare() const;

    /// Runs the command to its end, with `variables`, each `NAME=VALUE`, put into its environment.
    /// A variable with an empty value is unset.
    /// Its standard input is a file in memory that holds all of `input` from the start. So, unlike
    /// with a pipe, the command need not read it, and the input is not cut short if this process
    /// dies.
    Result<Ending> run(std::string_view input, std::vector<std::string> variables);

    /// Sends a signal to the children that are running, and to any that start later.
    Result<void> signal(int number, Reach reach = Reach::all);

private:
    /// Sends a signal to a child, or to its process group if it was given one.
    [[nodiscard]] Result<void> send(int number, pid_t child) const;
    /// Waits for `child` to end, and reaps it.
    Result<Ending> wait(pid_t child);

    const std::vector<std::string> command_;
    const Supervision supervision_;
    /// Guards the fields below. It is also held while a child is started or reaped, so that
    /// `signal` neither misses a new child nor signals the id of a reaped one.
    detail::Mutex mutex_;
    /// The children that have not been reaped, so their ids cannot have been reused by other
    /// processes.
    std::set<pid_t> running_ SF_GUARDED_BY(mutex_);
    /// The last signal that `signal` sent. It is sent to each child that starts afterwards.
    std::optional<int> last_signal_ SF_GUARDED_BY(mutex_);
};

}  // namespace streamfile::tools
