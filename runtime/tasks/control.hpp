#pragma once

#include <streamfile/error.hpp>
#include <streamfile/monitoring.hpp>

#include "engine/io/clock.hpp"

#include <condition_variable>
#include <functional>
#include <mutex>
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
    std::string app_;
    std::recursive_mutex log_mutex_;
    /// Nothing once the log is closed. An empty sink stands for standard error.
    std::optional<LogSink> sink_;
    std::stop_source stop_;

    mutable std::mutex mutex_;
    std::condition_variable changed_;
    std::optional<Error> error_;
};

/// Calls the user's code, and turns what it throws into an error that starts with `what`.
Result<void> guarded(std::string_view what, const std::function<Result<void>()>& call);
/// Describes the exception that is being handled.
std::string describe_exception();

}  // namespace streamfile::detail
