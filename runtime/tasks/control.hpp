#pragma once

#include <streamfile/error.hpp>
#include <streamfile/monitoring.hpp>

#include "engine/io/clock.hpp"
#include "engine/threads/mutex.hpp"

#include <functional>
#include <optional>
#include <stop_token>

namespace streamfile::detail {

/// What all parts of one app share: its log, its stop token and its first error. Thread-safe. The
/// sink and stop callbacks are the user's code, so call these with no lock held that they may need.
class Control {
public:
    Control(std::string app, LogSink sink);

    [[nodiscard]] const std::string& app() const { return app_; }
    void log(LogLevel level, std::string_view subscription, std::string_view message);
    /// Logs that `call` sets up something which the app has already started without.
    void log_late_setup(std::string_view subscription, std::string_view call);
    /// Ends all calls of the sink, which may refer to things that do not outlive the app.
    void close_log();

    void request_stop();
    [[nodiscard]] bool stopping() const { return stop_.stop_requested(); }
    [[nodiscard]] std::stop_token stop_token() const { return stop_.get_token(); }

    /// Keeps the error, if it is the first, for `App::stop` to give.
    void note(const Error& error);
    /// Logs and keeps an error, and stops the app.
    void fail(const Error& error);
    [[nodiscard]] Result<void> result() const;

    /// Wakes `wait_until`, which is to be done after anything that its callers wait for.
    void changed();
    bool wait_until(Instant deadline, const std::function<bool()>& condition);

private:
    // These need no lock: the name is constant, and a stop source is thread-safe.
    std::string app_;
    std::stop_source stop_;

    /// Held while the sink runs. It is recursive because the sink may make a call that logs.
    RecursiveMutex log_mutex_;
    /// Nothing once the log is closed. An empty sink stands for standard error.
    std::optional<LogSink> sink_ SF_GUARDED_BY(log_mutex_);

    mutable Mutex mutex_;
    Condition changed_;
    std::optional<Error> error_ SF_GUARDED_BY(mutex_);
};

/// Calls the user's code, and turns what it throws into an error that starts with `what`.
Result<void> guarded(std::string_view what, const std::function<Result<void>()>& call);
/// Describes the exception that is being handled.
std::string describe_exception();

}  // namespace streamfile::detail
