#pragma once

#include "engine/log/change_signal.hpp"
#include "engine/log/path_check.hpp"
#include "engine/log/replay.hpp"

namespace streamfile::detail {

/// One physical file and what is known of it, shared by a handle's writer and readers. Thread-safe.
class Log {
public:
    static Result<std::shared_ptr<Log>> open(const std::filesystem::path& path,
                                             const StoreOptions& options,
                                             const Environment& environment);

    /// For a file that is to be created.
    static Result<FileHeader> new_header(Disk& disk);
    /// The header of the file that has this name now.
    static Result<FileHeader> header_at(const std::filesystem::path& path, Disk& disk);

    Log(std::filesystem::path path, Environment environment, std::shared_ptr<File> file,
        const FileHeader& header);

    [[nodiscard]] const std::filesystem::path& path() const { return path_; }
    [[nodiscard]] const Environment& environment() const { return environment_; }
    [[nodiscard]] const Tuning& tuning() const { return environment_.tuning; }
    [[nodiscard]] Clock& clock() const { return *environment_.clock; }
    [[nodiscard]] File& file() const { return *file_; }
    [[nodiscard]] const FileHeader& header() const { return header_; }
    [[nodiscard]] const std::shared_ptr<ChangeSignal>& changes() const { return changes_; }
    /// Without one, `check_path` always passes. Call before the log is shared.
    void set_path_check(std::shared_ptr<PathCheck> check) { path_check_ = std::move(check); }
    /// Takes over the watchers of the log that this one replaces, the check of its path, and any
    /// failed sync. Call before this one is shared.
    Result<void> succeed(Log& predecessor);

    /// Calls `look` with the catalog, under a lock.
    template <class Look>
    auto inspect(const Look& look) const {
        const std::scoped_lock lock{mutex_};
        return look(replay_.catalog());
    }
    [[nodiscard]] Offset end() const;
    [[nodiscard]] Slot slot() const;
    /// As in `Replay`.
    [[nodiscard]] std::uint64_t rebuilds() const { return rebuilds_; }
    [[nodiscard]] std::uint64_t rewinds() const { return rewinds_; }
    [[nodiscard]] Offset rewound_to() const;
    /// As in the newest slot and in the catalog's sums, without a lock.
    [[nodiscard]] Replacement replacement() const { return replacement_; }
    [[nodiscard]] std::uint64_t freed_sequences() const { return freed_sequences_; }

    /// Takes in what other handles have written.
    Result<void> catch_up();
    /// The same, with a search of the tail. Gives the size of the torn tail, which a write that is
    /// still under way is not.
    Result<std::uint64_t> catch_up_thoroughly();
    /// As `PathCheck::run`. A file that is gone counts as one whose sync has failed.
    Result<void> check_path();
    /// Has the catalog show an entry that the file lacks. Only for a read-only log of the caller's
    /// own, which must not be caught up afterwards.
    void suppose(const Entry& entry);

    [[nodiscard]] Offset durable() const { return durable_; }
    /// Makes the file durable up to `end`, or as far as it still goes. One sync serves all
    /// who wait for it. Once one has failed all later ones do, since the kernel may have dropped
    /// the pages and would not say so again. This handle's own frames count as durable only if the
    /// file passes `check_path` after the sync.
    Result<void> sync_through(Offset end);
    /// Syncs even if all frames are durable.
    Result<void> sync();
    [[nodiscard]] Result<void> check_no_failed_sync() const;

    /// Needs no lock where the caller is the only one who moves the log, as the holder of the write
    /// lock is.
    [[nodiscard]] const Catalog& own_catalog() const { return replay_.catalog(); }

    // The rest is for the holder of the write lock.

    /// Catches up and cuts off any torn tail. From here to `hand_back` only `publish` changes the
    /// catalog. With `after_failure`, cuts even if nothing seems to follow the last frame.
    Result<void> take_over(bool after_failure);
    void hand_back();
    /// Shows readers a frame that is now written, as all before it are.
    void publish(const Frame& frame);
    /// Writes a slot if the newest does not tell of the last sync. With `in_both`, the other too.
    Result<void> record_sync(bool in_both);
    /// The same in both slots, with a new replacement.
    Result<void> record_replacement(Replacement replacement);

private:
    /// Call with the lock held, after the replay has moved.
    void note_progress();
    [[nodiscard]] Offset published() const;
    void fail_syncs(const std::string& cause, ErrorCode code = ErrorCode::io);
    Result<void> write_slots(int extra_count, Replacement replacement);
    Result<void> sync_now(std::unique_lock<std::mutex>& lock);
    Result<void> cut(std::unique_lock<std::mutex>& lock, Offset end);
    Result<void> check_device(std::unique_lock<std::mutex>& lock);

    std::filesystem::path path_;
    Environment environment_;
    std::shared_ptr<File> file_;
    FileHeader header_;

    std::shared_ptr<ChangeSignal> changes_;
    std::shared_ptr<PathCheck> path_check_;

    mutable std::mutex mutex_;
    Replay replay_;
    std::atomic<std::uint64_t> rebuilds_{0};
    std::atomic<std::uint64_t> rewinds_{0};
    std::atomic<Replacement> replacement_{Replacement::none};
    std::atomic<std::uint64_t> freed_sequences_{0};
    bool is_taken_over_ = false;
    bool was_taken_over_ = false;
    /// The end of this handle's own last frame.
    Offset published_{};
    /// A sync that failed before this descriptor was open can have lost nothing past here.
    Offset size_at_open_{};
    bool is_device_checked_ = false;
    std::optional<Offset> missing_on_device_;

    std::condition_variable sync_ended_;
    bool is_syncing_ = false;
    std::atomic<Offset> durable_{first_frame_offset};
    /// What a slot would say of this handle's last sync.
    Slot last_sync_;
    std::atomic<bool> has_failed_sync_{false};
    Error sync_failure_;
};

}  // namespace streamfile::detail
