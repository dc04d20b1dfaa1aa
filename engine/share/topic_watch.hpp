#pragma once

#include "engine/share/page_finder.hpp"
#include "engine/share/registration.hpp"
#include "engine/threads/mutex.hpp"

#include <thread>

namespace streamfile::detail {

/// What a handle's looks at the file cost and bring. The figures only grow.
struct LookCounts {
    /// The time spent in reading what other handles have written.
    std::atomic<std::int64_t> spent_ns{0};
    /// How many looks have met frames of other handles.
    std::atomic<std::uint64_t> advances{0};
    /// How often a reader that had reached the end has found more records.
    std::atomic<std::uint64_t> finds{0};
};

/// Lets a thread sleep until a file changes in a way that concerns certain topics.
///
/// At first every write wakes it, through the file's `Watch`, which is quickest and needs nothing
/// of the writer. Once many wake-ups have brought no record, it mutes the `Watch` whenever the file
/// is busy, and a thread of its own takes over. That thread sleeps on the `SharedPage` until a
/// writer announces one of the topics, or the writers have gone quiet. Where writers announce
/// nothing, it only spaces the wake-ups out.
///
/// One thread at a time may call `wait`. The other functions are thread-safe.
class TopicWatch {
public:
    /// Without a `finder`, every write wakes it for ever.
    TopicWatch(std::unique_ptr<Watch> watch, std::shared_ptr<File> file,
               std::shared_ptr<PageFinder> finder, std::shared_ptr<const LookCounts> counts);
    TopicWatch(const TopicWatch&) = delete;
    TopicWatch& operator=(const TopicWatch&) = delete;
    ~TopicWatch();

    /// Adds topics, for as long as the caller keeps them alive. Look at the file afterwards.
    void add(const std::shared_ptr<const Topics>& topics);
    /// Makes this cover `successor`, which has replaced the file at `path`.
    Result<void> follow(std::shared_ptr<File> successor, const std::filesystem::path& path);

    /// A descriptor that is readable when `wait` should be called, or -1 if there is none.
    [[nodiscard]] int descriptor() const { return watch_->descriptor(); }
    /// Returns false at the deadline. Returns true sooner if the caller should call `rearm`, and
    /// then look at the file.
    Result<bool> wait(Instant deadline);
    void rearm();
    /// Says that a look has brought a wanted record. A `Reader` says so through `LookCounts`.
    void note_find();
    /// Makes the current or the next `wait` return true.
    void interrupt() { watch_->interrupt(); }

    /// Notes the present moment, for `is_quiet_until`.
    [[nodiscard]] std::uint64_t moment() const;
    /// Whether it is certain that the topics had no change from the last `rearm` until `moment`.
    Result<bool> is_quiet_until(std::uint64_t moment) const;

private:
    /// Decides whether the caller of `wait` can sleep through a write, and if so mutes the watch.
    Result<bool> try_to_mute() SF_REQUIRES(mutex_);
    void set_topics() SF_REQUIRES(mutex_);
    [[nodiscard]] std::uint64_t announced() const SF_REQUIRES(mutex_);
    /// Whether the registration is armed, and writers are known to announce their frames.
    [[nodiscard]] bool can_sleep_on_page() const SF_REQUIRES(mutex_);

    // The thread runs these.
    void run() SF_EXCLUDES(mutex_);
    /// Waits until the muted watch is needed again, and turns it back on.
    Result<void> stand_in() SF_REQUIRES(mutex_);
    Result<void> sleep_while_others_write() SF_REQUIRES(mutex_);
    void renew_registration() SF_REQUIRES(mutex_);
    /// Waits until enough time has passed to make up for the cost of the last looks.
    void pause() SF_REQUIRES(mutex_);
    void sleep_until(Instant deadline) SF_REQUIRES(mutex_);

    const std::unique_ptr<Watch> watch_;
    const std::shared_ptr<PageFinder> finder_;
    const std::shared_ptr<const LookCounts> counts_;

    mutable Mutex mutex_;
    Condition changed_;
    std::shared_ptr<File> file_ SF_GUARDED_BY(mutex_);
    std::vector<std::weak_ptr<const Topics>> topics_ SF_GUARDED_BY(mutex_);
    /// Whether the registration has topics that are no longer wanted.
    bool has_stale_topics_ SF_GUARDED_BY(mutex_) = false;
    /// Only the thread replaces this.
    std::unique_ptr<Registration> registration_ SF_GUARDED_BY(mutex_);
    Instant next_renewal_ SF_GUARDED_BY(mutex_);
    /// What `announced` was when the page was last found to lag behind the file.
    std::uint64_t stale_announcement_ SF_GUARDED_BY(mutex_) = 0;

    /// The number of looks in a row that have met other handles' frames, but brought no record.
    std::uint64_t fruitless_looks_ SF_GUARDED_BY(mutex_) = 0;
    /// The `LookCounts` when that number was last brought up to date.
    std::uint64_t advances_ SF_GUARDED_BY(mutex_) = 0;
    std::uint64_t finds_ SF_GUARDED_BY(mutex_) = 0;
    /// When the last pause ended, and `LookCounts::spent_ns` at that time.
    Instant paused_at_ SF_GUARDED_BY(mutex_);
    std::int64_t spent_ns_ SF_GUARDED_BY(mutex_) = 0;

    bool is_muted_ SF_GUARDED_BY(mutex_) = false;
    bool is_stopping_ SF_GUARDED_BY(mutex_) = false;
    /// A failure of the thread, which every later `wait` returns.
    Result<void> state_ SF_GUARDED_BY(mutex_);
    std::thread thread_;
};

}  // namespace streamfile::detail
