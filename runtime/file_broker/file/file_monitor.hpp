#pragma once

#include "engine/store/handle.hpp"
#include "engine/threads/mutex.hpp"
#include "runtime/tasks/control.hpp"
#include "runtime/tasks/task.hpp"

#include <atomic>
#include <vector>

namespace streamfile::detail {

/// Watches one file for an app. It passes the store's log lines to the app's log, and stops the app
/// if the file is deleted or replaced.
class FileMonitor {
public:
    /// The handle must outlive the monitor. `wakeup` belongs to the task that calls `step`.
    FileMonitor(Handle& handle, std::shared_ptr<Control> control, std::shared_ptr<Wakeup> wakeup);

    /// Asks a later `step` to check that the file has not been deleted or replaced. This call is
    /// cheap, and may be called from any thread.
    void note_change();
    Step step(Instant now);
    /// Passes on the remaining log lines, and stops listening for more.
    void close();

private:
    using LogLines = std::vector<std::pair<LogLevel, std::string>>;

    /// The store's threads leave log lines here, so that the app's sink never runs on those
    /// threads.
    struct Inbox {
        Mutex mutex;
        LogLines messages SF_GUARDED_BY(mutex);
    };

    void log_messages();

    // These are constant after construction.
    Handle& handle_;
    std::shared_ptr<Control> control_;
    std::shared_ptr<Wakeup> wakeup_;
    std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();

    std::atomic<bool> is_check_due_{false};

    // Only the thread that calls `step` or `close` uses these.
    std::shared_ptr<const LogSink> listener_;
    Instant next_check_;
};

}  // namespace streamfile::detail
