#pragma once

#include "engine/io/descriptor.hpp"
#include "tools/ctl/child_processes.hpp"

#include <streamfile/error.hpp>

#include <atomic>
#include <stop_token>
#include <thread>

namespace streamfile::tools {

/// Watches for a reason to stop: SIGINT, SIGTERM, SIGHUP unless it is ignored, or a pipe on
/// standard output that has lost its reader. A signal is passed on to each child process that has
/// not already had it from the terminal. Children that still run ten seconds after the signal are
/// killed.
class Interruption {
public:
    /// For a command that starts no children. A closed standard output does not stop that one,
    /// whose output is only about its work.
    Interruption() = default;
    explicit Interruption(ChildProcesses& children) : children_(&children) {}
    ~Interruption();

    /// Blocks the signals that this class watches, permanently, and starts the thread that watches
    /// for them. Call it before the process has a second thread.
    Result<void> watch();

    /// Returns a stop token that is signalled soon after an interruption, or after watching for one
    /// has failed and the error has been printed.
    [[nodiscard]] std::stop_token token() const { return stop_.get_token(); }

    /// Whether an interruption has happened. If a child has died of Ctrl-C, or of a closed pipe on
    /// standard output, this is sure to return true already, whereas `token` may be signalled a
    /// little later. Thread-safe.
    [[nodiscard]] Result<bool> has_happened() const;

    [[nodiscard]] bool has_failed() const { return failed_; }

private:
    /// The loop of the watching thread.
    Result<void> serve();
    Result<void> pass_signal_on();
    void report(const Result<void>& result);

    // These are thread-safe themselves.
    ChildProcesses* children_ = nullptr;
    std::stop_source stop_;
    std::atomic<bool> failed_{false};

    // `watch` sets these before it starts the thread, and they are only read afterwards.
    detail::Descriptor signals_;
    /// Standard output if it is a pipe, and otherwise -1, which `poll` ignores.
    int output_ = -1;
    detail::Descriptor quit_read_end_;

    // Only the thread that owns this object uses these.
    /// The destructor closes this end of the pipe, which makes the watching thread return.
    detail::Descriptor quit_write_end_;
    std::jthread thread_;
};

}  // namespace streamfile::tools
