#pragma once

#include <streamfile/store.hpp>

#include "engine/write/appender.hpp"
#include "engine/write/backlog.hpp"
#include "engine/write/byte_limits.hpp"
#include "engine/write/group_commit.hpp"
#include "engine/write/write_lock.hpp"

#include <functional>
#include <thread>

namespace streamfile::detail {

/// Takes commits from any thread to the file.
///
/// Whichever thread needs something written, and finds nobody at it, becomes the leader. Only the
/// leader locks, writes and unlocks the file, and it never leaves with a write in flight. Two
/// threads of the writer's own start with the first commit, and sleep when there is nothing to do.
/// One leads when no caller would, and one syncs, so that a slow sync never keeps the lock held.
class Writer : public std::enable_shared_from_this<Writer> {
public:
    explicit Writer(std::shared_ptr<LiveLog> live);
    Writer(const Writer&) = delete;
    Writer& operator=(const Writer&) = delete;
    ~Writer();

    /// Fills in a sequence for each record.
    Result<void> commit(const CommitView& commit, Durability durability,
                        std::span<Sequence> sequences);
    Result<Ticket> submit(const CommitView& commit, Durability durability);
    Result<void> wait(const FrameStatus& frame, Durability durability);
    [[nodiscard]] bool is_ready(const FrameStatus& frame, Durability durability);

    /// Runs `work` under the write lock, after all commits so far are written and before any other.
    Result<void> exclusively(const std::function<Result<void>(Appender&)>& work);
    /// Waits until all commits so far are written, or have failed.
    void drain();
    /// As of the last time that the lock was taken.
    [[nodiscard]] bool has_policies() const {
        return has_policies_.load(std::memory_order_relaxed);
    }

    Result<void> flush();
    Result<void> close();
    /// As `Handle::run_due_work`.
    Instant run_due_work();

private:
    using Lock = std::unique_lock<std::mutex>;
    using Status = std::shared_ptr<FrameStatus>;
    static constexpr std::uint64_t all_drafts = UINT64_MAX;

    /// Whether this handle has the write lock.
    enum class Hold : std::uint8_t {
        none,
        held,
        /// Held only until the backlog is written. No commit is taken.
        leaving,
    };

    /// A thread of the writer's own.
    struct Worker {
        std::thread thread;
        std::condition_variable wanted;
        /// The least instant while it is awake.
        Instant wakes_at = Instant::max();
    };

    // writer.cpp: the way of a commit.
    Result<Status> append(Lock& lock, const CommitView& commit, Durability durability,
                          std::span<Sequence> sequences, bool is_submitted);
    Result<void> admit(Lock& lock, const CommitView& commit, bool is_submitted);
    Result<void> check_byte_limits(Lock& lock, const CommitView& commit, bool is_submitted);
    Result<void> wait_for_room(Lock& lock, bool is_submitted);
    void drain(Lock& lock);
    Result<void> sync_written(Lock& lock);
    void wait_until_settled(Lock& lock, const FrameStatus& frame);
    Result<void> acknowledge(Lock& lock, const FrameStatus& frame, Durability durability);
    Result<void> flush(Lock& lock);
    Result<void> leave_file_tidy(Lock& lock);

    // writer_leader.cpp: what the leader does.
    Result<void> acquire(Lock& lock, std::chrono::milliseconds timeout);
    /// Writes the drafts up to `goal`, does what is due, and lets go of the lock if it is time.
    void lead(Lock& lock, std::uint64_t goal);
    void step_down();
    Result<void> become_sole_leader(Lock& lock);
    Result<void> write_drafts(Lock& lock, std::uint64_t goal);
    void settle_written(Instant now);
    void fail_backlog(Lock& lock, const Error& error);
    /// Runs `work` without the mutex. Running out of memory is an error like any other.
    template <class Work>
    Result<void> unlocked(Lock& lock, const Work& work);

    // writer_threads.cpp: what happens in the background.
    Result<void> start_threads();
    Result<void> start(Worker& worker, Instant (Writer::*due)() const, void (Writer::*work)(Lock&));
    void stop_threads(Lock& lock);
    /// Call when something may have fallen due sooner than before.
    void wake_threads();
    /// Whether the backlog is for the writer's own thread to write.
    [[nodiscard]] bool has_background_backlog() const;
    [[nodiscard]] Instant leading_due() const;
    [[nodiscard]] Instant syncing_due() const;
    void lead_if_due(Lock& lock);
    void sync_if_due(Lock& lock);
    void schedule_sync(const Draft& written, Instant now);
    void schedule_record();
    /// Tells the monitor how the write of a slot went.
    void note_recording(const Result<void>& recorded);

    std::shared_ptr<LiveLog> live_;
    StoreOptions options_;
    Clock& clock_;
    std::atomic<bool> has_policies_{false};

    // The leader's alone.
    WriteLock write_lock_;
    Appender appender_;

    std::mutex mutex_;
    std::condition_variable progressed_;
    /// Only the leader changes this, so others need the mutex to look at it.
    std::shared_ptr<Log> log_;
    Backlog backlog_;
    ByteLimits limits_;
    GroupCommit group_commit_{clock_};
    /// No commit is taken while any thread is in `exclusively`.
    int exclusive_count_ = 0;
    Hold hold_ = Hold::none;
    bool has_leader_ = false;
    bool is_closing_ = false;
    std::optional<Result<void>> closed_;
    /// Counts failures to get the lock, so that threads which waited behind one share it.
    std::uint64_t refusals_ = 0;
    Error refusal_;
    /// Set when the backlog holds half a commit.
    std::optional<Error> spoiled_;
    /// The end of this handle's last written frame, or 0.
    Offset written_{};
    /// The first failure of a submitted commit since the last flush.
    std::optional<Error> unflushed_failure_;
    /// Until a producer has heard of the last such failure, the first serial that it hit.
    std::optional<std::uint64_t> untold_failure_;

    Instant last_commit_;
    Instant keep_lock_until_;
    Instant sync_due_ = Instant::max();
    Instant record_due_ = Instant::max();
    bool is_stopping_ = false;
    Worker leader_;
    Worker syncer_;
};

template <class Work>
Result<void> Writer::unlocked(Lock& lock, const Work& work) {
    lock.unlock();
    Result<void> result;
    try {
        result = work();
    } catch (const std::bad_alloc&) {
        result = tl::unexpected(Error{ErrorCode::io, "out of memory"});
    }
    lock.lock();
    return result;
}

}  // namespace streamfile::detail
