#pragma once

#include "engine/share/topic_watch.hpp"

#include <atomic>
#include <memory>
#include <vector>

namespace streamfile::detail {

/// Lets threads sleep until a file changes, through this handle or any other. The threads share one
/// watch, because the kernel gives each user only a few inotify instances. Thread-safe.
class ChangeSignal {
public:
    explicit ChangeSignal(std::shared_ptr<File> file) : file_(std::move(file)) {}

    // Call these two before other threads use the object.

    /// Makes each watch also wake when a component of `path` is moved, deleted or created. The path
    /// must be absolute.
    void watch_path(std::filesystem::path path) { paths_.push_back(std::move(path)); }
    /// Lets the watches sleep through changes to other topics, for which they may start a thread.
    void set_page_finder(std::shared_ptr<PageFinder> finder) { finder_ = std::move(finder); }

    /// Those who read the file add to these, so that the watches know what waking them is worth.
    [[nodiscard]] LookCounts& looks() const { return *looks_; }

    /// Makes `wait` cover these topics, for as long as the caller keeps them alive. It does not
    /// cover earlier changes, so look at the file afterwards.
    Result<void> add_topics(const std::shared_ptr<const Topics>& topics);
    /// A counter that goes up whenever the topics may have changed. To miss no change, read the
    /// count, then look at the file, and then pass the count to `wait`.
    [[nodiscard]] std::uint64_t count() const { return count_; }
    /// Sleeps until the count differs from `seen`, or until the deadline. Returns false if a look
    /// at the file is sure to find nothing about the topics that was written before this call.
    Result<bool> wait(std::uint64_t seen, Instant deadline);
    /// Makes a new watch on the file, for a caller that polls a descriptor instead of calling
    /// `wait`. `notify` wakes this watch as well as the one that the threads in `wait` share.
    Result<std::shared_ptr<TopicWatch>> watch();

    /// Wakes the waiting threads after a write through this handle. The inotify event for the write
    /// is not enough, because it arrives before the frame is in the catalog, where readers look.
    void notify();
    /// Makes all watches also watch `successor`, the file that has replaced this one at `path`.
    Result<void> follow(const std::shared_ptr<File>& successor, const std::filesystem::path& path);

private:
    Result<std::shared_ptr<TopicWatch>> make_watch() SF_REQUIRES(mutex_);
    /// Sleeps on the shared watch, on behalf of all threads in `wait`.
    Result<void> sleep_on_watch(Instant deadline) SF_REQUIRES(mutex_);

    // These do not change once other threads use the signal, so they need no lock.
    std::vector<std::filesystem::path> paths_;
    std::shared_ptr<PageFinder> finder_;
    std::shared_ptr<LookCounts> looks_ = std::make_shared<LookCounts>();

    Mutex mutex_;
    Condition changed_;
    std::shared_ptr<File> file_ SF_GUARDED_BY(mutex_);
    /// Made by the first call of `add_topics`, and never replaced.
    std::shared_ptr<TopicWatch> shared_watch_ SF_GUARDED_BY(mutex_);
    /// Whether a thread sleeps on the shared watch. Any others sleep on `changed_`.
    bool is_watching_ SF_GUARDED_BY(mutex_) = false;
    std::vector<std::weak_ptr<TopicWatch>> other_watches_ SF_GUARDED_BY(mutex_);
    /// This is changed only under `mutex_`. It is atomic so that `count` can read it without the
    /// mutex.
    std::atomic<std::uint64_t> count_{0};
    /// Until this is set nobody waits, and whoever sets it looks at the file afterwards.
    std::atomic<bool> has_watches_{false};
};

}  // namespace streamfile::detail
