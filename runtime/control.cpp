#include "runtime/control.hpp"

#include "format/name.hpp"
#include "format/try.hpp"

#include <algorithm>
#include <cstdio>

namespace streamfile {

std::string_view to_string(LogLevel level) {
    if (level == LogLevel::info) return "info";
    return level == LogLevel::warning ? "warning" : "error";
}

namespace detail {
namespace {

void log_to_standard_error(const LogEvent& event) {
    const std::string line =
        fmt::format("{}: {}: {}\n", event.subscription.empty() ? event.app : event.subscription,
                    to_string(event.level), event.message);
    // There is nowhere to report that the log cannot be written.
    (void)std::fwrite(line.data(), 1, line.size(), stderr);
}

}  // namespace

Control::Control(std::string app, LogSink sink)
    : app_(std::move(app)), sink_(sink ? std::move(sink) : log_to_standard_error) {}

void Control::log(LogLevel level, std::string_view subscription, std::string_view message) {
    // Paths, and the errors of hooks, come here unquoted.
    std::string line{message};
    std::ranges::replace_if(
        line, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; }, '?');
    const std::scoped_lock lock{log_mutex_};
    if (!sink_) return;
    const LogEvent event{level, is_name(app_) ? std::string_view{app_} : "app", subscription, line};
    try {
        sink_(event);
    } catch (...) {
        log_to_standard_error(event);
    }
}

void Control::close_log() {
    const std::scoped_lock lock{log_mutex_};
    sink_ = nullptr;
}

void Control::request_stop() {
    stop_.request_stop();
    changed();
}

void Control::note(const Error& error) {
    const std::scoped_lock lock{mutex_};
    if (!error_) error_ = error;
}

void Control::fail(const Error& error) {
    note(error);
    log(LogLevel::error, {}, error.message);
    request_stop();
}

Result<void> Control::result() const {
    const std::scoped_lock lock{mutex_};
    if (error_) return tl::unexpected(*error_);
    return {};
}

void Control::changed() {
    const std::scoped_lock lock{mutex_};
    changed_.notify_all();
}

bool Control::wait_until(Instant deadline, const std::function<bool()>& condition) {
    std::unique_lock lock{mutex_};
    return changed_.wait_until(lock, deadline, condition);
}

Result<void> guarded(std::string_view what, const std::function<Result<void>()>& call) {
    try {
        return call();
    } catch (...) {
        return fail(ErrorCode::io, "{} threw {}", what, detail::quoted(describe_exception()));
    }
}

std::string describe_exception() {
    try {
        throw;
    } catch (const tl::bad_expected_access<Error>& access) {
        return access.error().message;
    } catch (const std::exception& exception) {
        return exception.what();
    } catch (...) {
        return "an exception that is no std::exception";
    }
}

}  // namespace detail
}  // namespace streamfile
