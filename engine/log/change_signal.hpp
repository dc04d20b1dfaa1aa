#pragma once

#include "engine/io/disk.hpp"
#include "engine/threads/mutex.hpp"

#include <atomic>
#include <memory>
#include <vector>

namespace streamfile::detail {

/// Lets threads sleep until a file changes, through this handle or any other. The threads share one
/// watch, because the kernel gives each user only a few inotify instances. Thread-safe.
class ChangeSignal {
public:
    explicit ChangeSignal(std::shared_ptr<File> file) : file_(std::move(file)) {}

    /// Makes each watch also wake when a component of `path` is moved, deleted or created. The path
    /// must be absolute. Call this before other threads use the object.
    void watch_path(std::filesystem::path path) { paths_.push_back(std::move(path)); }

    /// A counter that goes up whenever the file may have changed. To miss no change, read the
    /// count, then look at the file, and then pass the count to `wait`.
    [[nodiscard]] std::uint64_t count() const { return count_; }
    /// Sleeps until the file may have changed since `count` returned `seen`, or until the deadline.
    Result<void> wait(std::uint64_t seen, Instant deadline);
    /// Makes a new watch on the file, for a caller that polls a descriptor instead of calling
    /// `wait`. `notify` wakes this watch as well as the one that the threads in `wait` share.
    Result<std::shared_ptr<Watch>> watch();

    /// Wakes the waiting threads after a write through this handle. The inotify event for the write
    /// is not enough, because it arrives before the frame is in the catalog, where readers look.
    void notify();
    /// Makes all watches also watch `successor`, the file that has replaced this one at `path`.
    Result<void> follow(std::shared_ptr<File> successor, const std::filesystem::path& path);

private:
    Result<std::unique_ptr<Watch>> make_watch() SF_REQUIRES(mutex_);

    /// The paths that were given to `watch_path`. They do not change once other threads use the
    /// signal, so they need no lock.
    std::vector<std::filesystem::path> paths_;

    Mutex mutex_;
    Condition changed_;
    std::shared_ptr<File> file_ SF_GUARDED_BY(mutex_);
    /// Made by the first call of `wait`, and never replaced.
    std::unique_ptr<Watch> shared_watch_ SF_GUARDED_BY(mutex_);
    /// Whether a thread sleeps on the shared watch. Any others sleep on `changed_`.
    bool is_watching_ SF_GUARDED_BY(mutex_) = false;
    std::vector<std::weak_ptr<Watch>> other_watches_ SF_GUARDED_BY(mutex_);
    /// This is changed only under `mutex_`. It is atomic so that `count` can read it without the
    /// mutex.
    std::atomic<std::uint64_t> count_{0};
};

}  // namespace streamfile::detail
