#pragma once

#include "engine/store/handle.hpp"
#include "engine/threads/mutex.hpp"
#include "runtime/tasks/control.hpp"
#include "runtime/tasks/task.hpp"

#include <atomic>
#include <vector>

namespace streamfile::detail {

/// Tells an app what becomes of one of its files: it passes the store's messages to the app's log,
/// and stops the app if the file is deleted or replaced.
class FileMonitor {
public:
    /// The handle must outlive this. `wakeup` is that of the task which calls `step`.
    FileMonitor(Handle& handle, std::shared_ptr<Control> control, std::shared_ptr<Wakeup> wakeup);

    /// Asks for a check of the file. Cheap, and for any thread.
    void note_change();
    Step step(Instant now);
    /// Logs what is left. The store's later messages do not come to the app.
    void close();

private:
    using LogLines = std::vector<std::pair<LogLevel, std::string>>;

    /// The store's threads leave messages here, so that the app's sink runs on none of them.
    struct Inbox {
        Mutex mutex;
        LogLines messages SF_GUARDED_BY(mutex);
    };

    void log_messages();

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
