#pragma once

#include <streamfile/error.hpp>

#include "engine/threads/mutex.hpp"
#include "format/file/file_header.hpp"

#include <atomic>
#include <filesystem>
#include <optional>
#include <string>

namespace streamfile::detail {

/// How far a log is durable, whether a sync of it has failed, and whose turn it is to sync. It does
/// no I/O itself. Thread-safe.
class SyncState {
public:
    /// The right to sync the file. Threads take turns, because the kernel reports a failure to only
    /// one of two syncs on the same descriptor.
    class Turn {
    public:
        /// Waits for the turn, or until the log is durable up to `goal`, if one is given.
        Turn(SyncState& state, std::optional<Offset> goal);
        Turn(const Turn&) = delete;
        Turn& operator=(const Turn&) = delete;
        ~Turn();

        /// False if another thread's sync reached the goal first.
        [[nodiscard]] bool is_taken() const { return is_taken_; }

    private:
        SyncState& state_;
        bool is_taken_ = false;
    };

    /// `path` is for messages.
    explicit SyncState(const std::filesystem::path& path);

    [[nodiscard]] Offset durable() const { return durable_; }
    /// Describes this handle's last sync, in the form in which a slot records it.
    [[nodiscard]] Slot last_sync() const;

    /// Records that a sync through this handle has covered what `covered` describes.
    void note_sync(const Slot& covered);
    /// Records that the file says it is synced up to `mark`. Ignored once a sync has failed.
    void note_synced_mark(Offset mark);
    /// Records that the frames from `offset` on may have been cut off.
    void note_rewind(Offset offset);

    /// Records a failed sync, and makes `check` fail from now on. A later sync that succeeded would
    /// prove nothing: the kernel may have dropped the unwritten pages, and it reports the failure
    /// only once. If this is called again, the first error is kept.
    void fail(const std::string& cause, ErrorCode code = ErrorCode::io);
    /// Makes `check` fail from now on, because a rewind has taken this handle's commits. It
    /// allocates no memory, so it works even when memory has run out.
    void fail_for_lost_commits();
    /// If a sync of the log that this one replaces has failed, makes `check` fail with that error.
    void inherit_failure(const SyncState& predecessor);
    [[nodiscard]] Result<void> check() const {
        return has_failed_ ? tl::unexpected(failure()) : Result<void>{};
    }

private:
    [[nodiscard]] Error failure() const;
    void keep_first(Error failure);

    mutable Mutex mutex_;
    Condition turn_ended_;
    bool is_turn_taken_ SF_GUARDED_BY(mutex_) = false;
    Slot last_sync_ SF_GUARDED_BY(mutex_);
    /// The error that `check` returns once `has_failed_` is set. The constructor fills it with the
    /// error about lost commits, so that `fail_for_lost_commits` need not allocate memory.
    Error failure_ SF_GUARDED_BY(mutex_);

    // These are changed only under `mutex_`. They are atomic so that every commit can read them
    // without the mutex.
    std::atomic<Offset> durable_{first_frame_offset};
    std::atomic<bool> has_failed_{false};
};

}  // namespace streamfile::detail
