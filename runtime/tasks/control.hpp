#pragma once

#include <streamfile/error.hpp>
#include <streamfile/monitoring.hpp>

#include "engine/io/clock.hpp"
#include "engine/threads/mutex.hpp"

#include <functional>
#include <optional>
#include <stop_token>

namespace streamfile::detail {

/// What all parts of one app share: its log, its stop token and its first error. Thread-safe.
///
/// Logging runs the user's sink, and stopping runs the user's stop callbacks. Both may call back
/// into the app, so do not log or stop while holding a lock that such a call may need.
class Control {
public:
    Control(std::string app, LogSink sink);

    [[nodiscard]] const std::string& app() const { return app_; }
    void log(LogLevel level, std::string_view subscription, std::string_view message);
    /// Logs an error that says that the setup function `call` had no effect, because the app has
    /// already started.
    void log_late_setup(std::string_view subscription, std::string_view call);
    /// Destroys the sink, which may refer to things that do not outlive the app. Later log lines
    /// are dropped.
    void close_log();

    void request_stop();
    [[nodiscard]] bool stopping() const { return stop_.stop_requested(); }
    [[nodiscard]] std::stop_token stop_token() const { return stop_.get_token(); }

    /// Stores the error for `App::stop` to return, unless an earlier one is already stored.
    void note(const Error& error);
    /// Logs the error, stores it for `App::stop` if it is the first, and asks the app to stop.
    void fail(const Error& error);
    /// The first error that was given to `note` or `fail`, if any.
    [[nodiscard]] Result<void> result() const;

    /// Wakes the threads in `wait_until`. Call it after changing anything that their conditions
    /// read.
    void changed();
    /// Blocks until `condition` holds or the deadline passes, and returns whether it holds.
    /// `condition` runs under this object's mutex, so it must not call a method that locks
    /// `mutex_`, such as `result`.
    bool wait_until(Instant deadline, const std::function<bool()>& condition);

private:
    // These need no lock: the name is constant, and a stop source is thread-safe.
    std::string app_;
    std::stop_source stop_;

    /// Held while the sink runs. It is recursive because the sink may make a call that logs.
    RecursiveMutex log_mutex_;
    /// Has no value once the log is closed. An empty function means standard error.
    std::optional<LogSink> sink_ SF_GUARDED_BY(log_mutex_);

    mutable Mutex mutex_;
    Condition changed_;
    std::optional<Error> error_ SF_GUARDED_BY(mutex_);
};

/// Calls the user's code, and turns what it throws into an error that starts with `what`.
Result<void> guarded(std::string_view what, const std::function<Result<void>()>& call);
/// Describes the current exception. Call it only from a `catch` block.
std::string describe_exception();

}  // namespace streamfile::detail
