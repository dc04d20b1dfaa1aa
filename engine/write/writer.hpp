#pragma once

#include <streamfile/store.hpp>

#include "engine/write/group_commit.hpp"
#include "engine/write/leader.hpp"
#include "engine/write/write_queue.hpp"
#include "engine/write/writer_threads.hpp"

#include <memory>
#include <optional>
#include <span>

namespace streamfile::detail {

/// The producers' side of writing. It admits commits from any thread into the `WriteQueue`, and
/// waits until they are written or durable. A waiting thread does the writing itself, as the
/// `Leader`, unless another is doing so. Thread-safe.
class Writer : public std::enable_shared_from_this<Writer> {
public:
    explicit Writer(std::shared_ptr<LiveLog> live);
    Writer(const Writer&) = delete;
    Writer& operator=(const Writer&) = delete;
    ~Writer();

    /// Returns once the commit is as durable as asked, with a sequence filled in for each record.
    /// The indexes of the repeats among the records are put in `repeats`.
    Result<void> commit(const CommitView& commit, Durability durability,
                        std::span<Sequence> sequences, std::vector<std::size_t>& repeats);
    /// Returns once the commit is appended. A background thread then writes it.
    Result<Ticket> submit(const CommitView& commit, Durability durability);
    /// These two implement `Ticket::wait` and `Ticket::ready`.
    Result<void> wait(const FrameStatus& frame, Durability durability);
    [[nodiscard]] bool is_ready(const FrameStatus& frame, Durability durability);

    /// Runs `work` under the write lock, once all the commits appended so far are written. No new
    /// commit is admitted until `work` has returned.
    Result<void> exclusively(const Leader::Work& work);
    /// These two implement `Handle::keeping_write_lock`. Call the second once after each success of
    /// the first.
    Result<void> keep_lock();
    void stop_keeping_lock();
    /// Waits until all commits so far are written, or have failed.
    void drain();
    /// Whether the file had a retention policy when the write lock was last taken.
    [[nodiscard]] bool has_policies() const {
        return queue_.has_policies.load(std::memory_order_relaxed);
    }
    /// Whether the file then had a policy, or this handle may have left the pages of merged runs.
    [[nodiscard]] bool needs_passes() const {
        return has_policies() || queue_.has_runs.load(std::memory_order_relaxed);
    }

    /// Makes all commits so far durable. Fails if a submitted one has failed since the last flush.
    Result<void> flush();
    /// Flushes, ends the background threads, and writes a last checkpoint. The checkpoint is left
    /// out if this handle has written nothing or a sync has failed. Later calls return the same
    /// result.
    Result<void> close();
    /// For a handle without threads: syncs and writes what is due. Returns when to call it again.
    Instant run_due_work();

private:
    using FramePointer = std::shared_ptr<FrameStatus>;

    /// The failed attempts to take the write lock. When an attempt fails, all producers that were
    /// waiting in `wait_for_room` fail with its error. If each made its own attempt in turn, the
    /// later ones would wait for several times `lock_timeout`.
    struct LockFailures {
        std::uint64_t count = 0;
        Error last;
    };

    /// Admits a commit and adds it to the backlog. Returns the status that the commit's
    /// acknowledgement depends on, or null for a commit that is empty or is written already.
    Result<FramePointer> append(const CommitView& commit, Durability durability,
                                std::span<Sequence> sequences, std::vector<std::size_t>& repeats,
                                bool is_submitted) SF_REQUIRES(queue_.mutex);
    /// Does `append` for a wide commit, which is written before this returns.
    Result<FramePointer> append_wide(const CommitView& commit, std::span<Sequence> sequences,
                                     std::vector<std::size_t>& repeats, bool is_submitted)
        SF_REQUIRES(queue_.mutex);
    /// Does `exclusively`, unless `check` fails. That is called with `queue_.mutex` and the write
    /// lock held, once the backlog is empty. Clang cannot tell that this is the mutex that `check`
    /// names.
    template <class Check>
    Result<void> run_exclusively(const Leader::Work& work, const Check& check)
        SF_REQUIRES(queue_.mutex) SF_UNCHECKED;
    /// Waits until the commit may be appended, and checks it against the limits in bytes.
    Result<void> admit(const CommitView& commit, bool is_submitted) SF_REQUIRES(queue_.mutex);
    /// Does `Backlog::prepare`, and turns running out of memory into an error.
    Result<bool> prepare(const CommitView& commit) SF_REQUIRES(queue_.mutex);
    /// Decides for how long the write lock is kept after a commit.
    void note_commit(Instant now, bool expects_more) SF_REQUIRES(queue_.mutex);
    /// Returns a status that is finished, and durable, only once all commits so far are, whichever
    /// handle made them. A repeat is acknowledged by it, since it covers the first record.
    FramePointer status_of_all(Durability durability, bool is_submitted) SF_REQUIRES(queue_.mutex);
    Result<void> check_byte_limits(const CommitView& commit, bool is_submitted)
        SF_REQUIRES(queue_.mutex);
    /// Fails if a submitted commit has failed, and no producer has heard of that yet.
    Result<void> check_earlier_submits() SF_REQUIRES(queue_.mutex);
    /// Waits until the handle has the write lock, takes commits, and has room in its backlog.
    Result<void> wait_for_room(bool is_submitted) SF_REQUIRES(queue_.mutex);
    /// Waits until the handle has the write lock, an empty backlog and no leader.
    Result<void> wait_for_exclusive_use() SF_REQUIRES(queue_.mutex);
    /// Sleeps until the queue may have changed. It can be interrupted, so it is only for a caller
    /// that has not appended its commit yet.
    Result<void> wait_for_other_threads() SF_REQUIRES(queue_.mutex);
    void wait_until_finished(const FrameStatus& frame) SF_REQUIRES(queue_.mutex);
    void finish_backlog() SF_REQUIRES(queue_.mutex);
    Result<void> flush_backlog() SF_REQUIRES(queue_.mutex);
    /// Releases the write lock for the last time. If this handle has written and no sync has
    /// failed, it first writes a closing checkpoint, taking the lock for that if necessary.
    void leave_file() SF_REQUIRES(queue_.mutex);

    WriteQueue queue_;
    Leader leader_;
    WriterThreads threads_{leader_};

    GroupCommit group_commit_ SF_GUARDED_BY(queue_.mutex);
    LockFailures lock_failures_ SF_GUARDED_BY(queue_.mutex);
    Instant last_commit_ SF_GUARDED_BY(queue_.mutex);
    int commits_before_bypass_ SF_GUARDED_BY(queue_.mutex) = 0;
    /// The number of threads in `exclusively`. No commit is admitted while there is one.
    int exclusive_count_ SF_GUARDED_BY(queue_.mutex) = 0;
    /// Set when `close` is first called. No commit is admitted after that.
    bool is_closing_ SF_GUARDED_BY(queue_.mutex) = false;
    /// What `close` returns, once the state is `closed`.
    Result<void> close_result_ SF_GUARDED_BY(queue_.mutex);
};

}  // namespace streamfile::detail
