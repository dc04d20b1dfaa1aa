#pragma once

#include "engine/io/descriptor.hpp"
#include "tools/ctl/child_processes.hpp"

#include <streamfile/error.hpp>

#include <atomic>
#include <stop_token>
#include <thread>

namespace streamfile::tools {

/// Watches for a reason to stop: SIGINT, SIGTERM, SIGHUP unless it is ignored, or a pipe on
/// standard output that has lost its reader. A signal is passed on to the children, unless the
/// terminal has sent it to them too, and those that outlast it by ten seconds are killed.
class Interruption {
public:
    explicit Interruption(ChildProcesses& children) : children_(children) {}
    ~Interruption();

    /// Blocks those signals for good. Call it before the process has a second thread.
    Result<void> watch();

    /// Signalled soon after an interruption, or when watching has failed, which it reports.
    [[nodiscard]] std::stop_token token() const { return stop_.get_token(); }

    /// Unlike the token this never lags: once a child has died of Ctrl-C or of the closed pipe, it
    /// is true. Thread-safe.
    [[nodiscard]] Result<bool> has_come() const;

    [[nodiscard]] bool has_failed() const { return failed_; }

private:
    Result<void> serve();
    Result<void> pass_signal_on();
    void report(const Result<void>& result);

    ChildProcesses& children_;
    std::stop_source stop_;
    std::atomic<bool> failed_{false};
    detail::Descriptor signals_;
    /// Negative unless standard output is a pipe.
    int output_ = -1;
    /// The two ends of a pipe. Closing the second ends the thread.
    detail::Descriptor quit_;
    detail::Descriptor keep_going_;
    std::jthread thread_;
};

}  // namespace streamfile::tools
