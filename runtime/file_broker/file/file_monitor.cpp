#include "runtime/file_broker/file/file_monitor.hpp"

#include "engine/diagnostics/monitor.hpp"

namespace streamfile::detail {
namespace {

/// The least time between two checks that the file has not been deleted or replaced.
constexpr std::chrono::milliseconds check_interval{100};

}  // namespace

FileMonitor::FileMonitor(Handle& handle, std::shared_ptr<Control> control,
                         std::shared_ptr<Wakeup> wakeup)
    : handle_(handle), control_(std::move(control)), wakeup_(std::move(wakeup)) {
    listener_ =
        std::make_shared<const LogSink>([inbox = inbox_, wakeup = wakeup_](const LogEvent& event) {
            {
                const Lock lock{inbox->mutex};
                inbox->messages.emplace_back(event.level, event.message);
            }
            wakeup->notify();
        });
    if (handle_.live()) handle_.monitor().add_listener(listener_);
}

void FileMonitor::note_change() {
    if (!is_check_due_.exchange(true)) wakeup_->notify();
}

Step FileMonitor::step(Instant now) {
    log_messages();
    if (!is_check_due_ || control_->stopping()) return {};
    if (now < next_check_) return {0, next_check_};
    next_check_ = now + check_interval;
    is_check_due_ = false;
    const Result<void> checked = handle_.check_file();
    if (checked) return {};
    if (checked.error().code == ErrorCode::not_found) {
        control_->fail(checked.error());
    } else {
        control_->log(LogLevel::warning, {}, checked.error().message);
    }
    return {};
}

void FileMonitor::close() {
    listener_.reset();
    log_messages();
}

void FileMonitor::log_messages() {
    LogLines messages;
    {
        const Lock lock{inbox_->mutex};
        messages.swap(inbox_->messages);
    }
    for (const auto& [level, text] : messages) control_->log(level, {}, text);
}

}  // namespace streamfile::detail
