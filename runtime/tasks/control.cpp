#include "runtime/tasks/control.hpp"

#include "engine/diagnostics/logging.hpp"
#include "format/errors/try.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail {

Control::Control(std::string app, LogSink sink) : app_(std::move(app)), sink_(std::move(sink)) {}

void Control::log(LogLevel level, std::string_view subscription, std::string_view message) {
    const Lock lock{log_mutex_};
    if (!sink_) return;
    write_log_line(*sink_,
                   {level, is_name(app_) ? std::string_view{app_} : "app", subscription, message});
}

void Control::log_late_setup(std::string_view subscription, std::string_view call) {
    log(LogLevel::error, subscription,
        fmt::format("{} has no effect, because the app has started; call it before", call));
}

void Control::close_log() {
    const Lock lock{log_mutex_};
    sink_.reset();
}

void Control::request_stop() {
    stop_.request_stop();
    changed();
}

void Control::note(const Error& error) {
    const Lock lock{mutex_};
    if (!error_) error_ = error;
}

void Control::fail(const Error& error) {
    note(error);
    log(LogLevel::error, {}, error.message);
    request_stop();
}

Result<void> Control::result() const {
    const Lock lock{mutex_};
    if (error_) return tl::unexpected(*error_);
    return {};
}

void Control::changed() {
    const Lock lock{mutex_};
    changed_.notify_all();
}

bool Control::wait_until(Instant deadline, const std::function<bool()>& condition) {
    const Lock lock{mutex_};
    return changed_.wait_until(mutex_, condition, deadline);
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
    } catch (const std::exception& exception) {
        return exception.what();
    } catch (...) {
        return "an exception that is no std::exception";
    }
}

}  // namespace streamfile::detail
