#pragma once

#include "engine/catalog/page_cache.hpp"
#include "engine/catalog/row_cache.hpp"
#include "engine/log/log_file.hpp"
#include "engine/log/log_view.hpp"
#include "engine/log/path_check.hpp"
#include "engine/log/recovery.hpp"
#include "engine/log/sync_state.hpp"
#include "engine/share/change_signal.hpp"

namespace streamfile::detail {

/// One physical file, shared by a handle's writer and readers. It keeps its view of the file
/// (`LogView`) and its knowledge of what is durable (`SyncState`) in step with the file.
/// Thread-safe.
class Log : public std::enable_shared_from_this<Log> {
public:
    static Result<std::shared_ptr<Log>> open(const std::filesystem::path& path,
                                             const StoreOptions& options,
                                             const Environment& environment);

    /// The constructor does not read the file, so the catalog is empty until the first `catch_up`.
    Log(LogFile opened, Environment environment);

    [[nodiscard]] const std::filesystem::path& path() const { return opened_.path; }
    [[nodiscard]] File& file() const { return *opened_.file; }
    [[nodiscard]] const FileHeader& header() const { return opened_.header; }
    [[nodiscard]] const Environment& environment() const { return environment_; }
    [[nodiscard]] const Tuning& tuning() const { return environment_.tuning; }
    [[nodiscard]] Clock& clock() const { return *environment_.clock; }
    [[nodiscard]] const std::shared_ptr<ChangeSignal>& changes() const { return changes_; }

    /// Sets the `PathCheck` with which `check_path` detects that the file was deleted or replaced.
    /// Without one, `check_path` always succeeds. Call this before other threads use the log.
    void set_path_check(std::shared_ptr<PathCheck> check) { path_check_ = std::move(check); }
    /// Lets this log skip to the checkpoints that writers announce. Call this before other threads
    /// use the log.
    void set_page_finder(std::shared_ptr<PageFinder> finder) { finder_ = std::move(finder); }
    /// Notes that a claim keeps all space in the file from being freed for as long as this log is
    /// used. Call this before other threads use the log.
    void note_space_is_held() { is_space_held_ = true; }
    [[nodiscard]] bool is_space_held() const { return is_space_held_; }
    /// Makes this log the successor of one that compaction has replaced: it takes over that log's
    /// watches, its path check, its page finder, and any failed sync. Call it before this log is
    /// shared.
    Result<void> succeed(Log& predecessor);

    // What is known of the file. `LogView` and `Losses` document these functions.

    template <class Look>
    auto inspect(const Look& look) const {
        return view_.inspect(look);
    }
    template <class Look>
    auto complete(const Look& look) {
        return view_.complete(look);
    }
    /// Gives the catalog without locking it. The caller must hold the write lock, or be the only
    /// thread that uses this log.
    [[nodiscard]] const Catalog& own_catalog() const { return view_.own_catalog(); }
    [[nodiscard]] Offset end() const;
    [[nodiscard]] Offset end_at_open() const { return end_at_open_; }
    [[nodiscard]] Slot slot() const { return view_.slot(); }
    [[nodiscard]] std::uint64_t rebuilds() const { return view_.rebuilds(); }
    [[nodiscard]] std::uint64_t rewinds() const { return view_.rewinds(); }
    [[nodiscard]] Offset rewound_to() const { return view_.rewound_to(); }
    [[nodiscard]] Replacement replacement() const { return view_.replacement(); }
    [[nodiscard]] Offset last_retention_change() const { return view_.last_retention_change(); }
    [[nodiscard]] PageCache& pages() { return pages_; }
    [[nodiscard]] RowCache& rows() { return rows_; }

    // Following other handles.

    /// Reads the frames that other handles have written since the last call.
    Result<void> catch_up();
    /// Enters a frame that the caller has read from the file and found whole. Returns false if it
    /// is not the next frame, or is of a kind that only `catch_up` can enter.
    bool enter(const Frame& frame);
    /// Catches up, and also searches the bytes after the last whole frame, to tell damage from a
    /// torn tail. Returns the size of the torn tail, or 0 if those bytes may be a write that is
    /// still under way.
    Result<std::uint64_t> catch_up_thoroughly();
    /// Fails with `not_found` if the file was deleted, overwritten, or replaced other than by
    /// compaction. After that, every sync of this log fails too.
    Result<void> check_path();
    /// Puts an entry into the catalog without writing it to the file. A preview of retention uses
    /// this to try out a policy. Call it only on a read-only log that no other thread uses, and do
    /// not call `catch_up` afterwards.
    void suppose(const Entry& entry);

    // Syncing.

    [[nodiscard]] Offset durable() const { return syncs_.durable(); }
    /// Makes the file durable up to `end`, or up to the end of the log if the file was cut shorter
    /// than that. One sync serves all the threads that wait for it. This handle's own frames count
    /// as durable only if the file passes `check_path` after the sync.
    Result<void> sync_through(Offset end);
    /// Syncs the file even if all its frames are durable.
    Result<void> sync();
    /// Fails if any sync of this log has failed, with that sync's error. Every later sync fails in
    /// the same way.
    [[nodiscard]] Result<void> check_no_failed_sync() const { return syncs_.check(); }

    // Writing. Only the holder of the write lock may call these.

    /// Reads what other handles have written, and cuts off any torn tail. From now until
    /// `end_writing`, only `reveal` changes the catalog. `after_failure` says that a write has
    /// failed, and makes this truncate the file to the end of the log even if it finds no torn
    /// tail.
    Result<void> begin_writing(bool after_failure);
    void end_writing();
    /// Makes a second log of the same file, for frames that this one is not to show yet. That log
    /// takes frames at once, and ignores any request to sync or to write a slot.
    Result<std::shared_ptr<Log>> provisional_copy();
    /// Sets the page on which `reveal` announces frames, or null for none.
    void announce_on(std::shared_ptr<SharedPage> page);
    /// Enters a written frame in the catalog, so that readers see it, and wakes those whom it
    /// concerns. All earlier frames must have been revealed.
    void reveal(const Frame& frame);
    /// Wakes all followers, for frames that were not revealed.
    void wake_followers();
    /// Treats all frames so far as written by this handle, so that it fails if they are lost before
    /// they are durable. Returns their end.
    Offset adopt_frames();
    /// Writes into a slot how far this handle has synced the file, unless the newest slot already
    /// says as much. With `in_both`, the other slot is brought up to date as well.
    Result<void> write_synced_mark(bool in_both);
    /// Writes `replacement` into both slots. If this handle has synced the file further than the
    /// slots say, it moves their synced mark up as well.
    Result<void> write_replacement(Replacement replacement);

private:
    /// Calls `step` on `recovery_`, and then passes on what it found to `view_` and `syncs_`.
    template <class Value>
    Result<Value> recover(Result<Value> (Recovery::*step)()) SF_REQUIRES(recovery_mutex_);
    /// Passes on what `recovery_` has found to `view_` and `syncs_`.
    void note_progress() SF_REQUIRES(recovery_mutex_);

    /// Syncs the file, unless it is durable up to `goal`. If an earlier failed sync has left a
    /// frame in the page cache that the device lacks, this returns the frame's offset and does not
    /// advance `durable()`.
    Result<std::optional<Offset>> try_sync(std::optional<Offset> goal) SF_EXCLUDES(recovery_mutex_);
    /// Calls `try_sync`, and fails if that finds a frame which is in the page cache but not on the
    /// device.
    Result<void> sync_or_fail(std::optional<Offset> goal) SF_EXCLUDES(recovery_mutex_);
    /// Cuts the file at the first frame that the page cache shows but the device lacks.
    Result<void> cut_what_device_lacks() SF_REQUIRES(recovery_mutex_);
    Result<void> cut(Offset end) SF_REQUIRES(recovery_mutex_);
    Result<void> write_slots(int extra_count, Replacement replacement);

    // These do not change once the log is shared.
    LogFile opened_;
    Offset end_at_open_{};
    Environment environment_;
    std::shared_ptr<ChangeSignal> changes_;
    std::shared_ptr<PathCheck> path_check_;
    std::shared_ptr<PageFinder> finder_;
    bool is_space_held_ = false;
    bool is_provisional_ = false;

    // These have locks of their own, which are never held during I/O.
    LogView view_;
    SyncState syncs_;
    PageCache pages_;
    RowCache rows_;

    /// Lets one thread at a time apply frames to the catalog. It is held while frames are read, but
    /// released during a sync.
    Mutex recovery_mutex_;
    Recovery recovery_ SF_GUARDED_BY(recovery_mutex_);
    std::shared_ptr<SharedPage> page_ SF_GUARDED_BY(recovery_mutex_);
    bool is_writing_ SF_GUARDED_BY(recovery_mutex_) = false;
    bool has_begun_writing_before_ SF_GUARDED_BY(recovery_mutex_) = false;
    /// The end of the last frame that this handle has written or adopted, or 0.
    Offset own_end_ SF_GUARDED_BY(recovery_mutex_){};
    /// Whether the frames that were unsynced when the file was opened are known to be on the
    /// device. If a sync failed before the file was opened, they may exist only in the page cache.
    bool is_device_checked_ SF_GUARDED_BY(recovery_mutex_) = false;
};

/// Fails if the file has format 1, with advice to upgrade it. `what` names what needs more.
Result<void> require_format_2(const Log& log, std::string_view what);

}  // namespace streamfile::detail
