#pragma once

#include <streamfile/error.hpp>
#include <streamfile/logging.hpp>

#include "engine/threads/mutex.hpp"

#include <array>
#include <atomic>
#include <deque>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace streamfile::detail {

/// Work that a handle does in the background, where there is no caller to return an error to.
enum class Activity : std::uint8_t { syncing, recording_syncs, retention, compaction, replication };

/// Collects a handle's log lines, and remembers which of its background work is failing.
/// Thread-safe.
///
/// Log lines are queued and delivered later, because they arise under locks that the user's sink
/// may need.
class Monitor {
public:
    /// `path` names the file in log lines. `sink` is the user's log sink, and may be empty.
    Monitor(std::filesystem::path path, LogSink sink);

    /// Adds a listener, which gets the log lines if this monitor has no sink. It stops getting them
    /// when it is destroyed. The listener must be thread-safe.
    void add_listener(std::weak_ptr<const LogSink> listener);
    /// Delivers the queued log lines. The sink is never called after this has returned.
    void close();

    /// Queues a log line. It never calls the sink, so the caller may hold locks.
    void report(LogLevel level, std::string message);
    /// Records the result of one attempt at an activity. It queues a log line when the activity
    /// starts to fail, when its error code changes, and when it works again.
    void note(Activity activity, const Result<void>& result);
    /// Fails if the last attempt at any activity failed. If several did, returns the error of the
    /// one that is listed first in `Activity`.
    [[nodiscard]] Result<void> health() const;

    [[nodiscard]] bool has_queued() const { return has_queued_.load(std::memory_order_relaxed); }
    /// Passes the queued log lines to the sink, or else to the listeners, or else to standard
    /// error. The caller must hold no mutex of the engine, and no claim.
    void deliver() SF_EXCLUDES(mutex_);

private:
    struct Line {
        LogLevel level = LogLevel::info;
        std::string text;
    };

    std::optional<Line> take();
    [[nodiscard]] std::vector<std::shared_ptr<const LogSink>> listeners() const;

    const std::filesystem::path path_;

    /// Held during each call of the sink. It is recursive because the sink may call the store,
    /// which may deliver further log lines.
    RecursiveMutex sink_mutex_;
    LogSink sink_ SF_GUARDED_BY(sink_mutex_);

    /// This mutex is never held while a sink or a listener runs.
    mutable Mutex mutex_;
    std::deque<Line> queued_ SF_GUARDED_BY(mutex_);
    std::vector<std::weak_ptr<const LogSink>> listeners_ SF_GUARDED_BY(mutex_);
    /// For each `Activity`, the error of its last attempt, if that failed.
    std::array<std::optional<Error>, static_cast<std::size_t>(Activity::replication) + 1> failures_
        SF_GUARDED_BY(mutex_);

    /// Whether `queued_` holds anything. It is written under `mutex_`, and read without it.
    std::atomic<bool> has_queued_{false};
};

}  // namespace streamfile::detail
