#pragma once

#include <streamfile/maintenance.hpp>
#include <streamfile/store.hpp>

#include "engine/batch/commit.hpp"
#include "engine/io/disk.hpp"
#include "engine/read/place.hpp"
#include "engine/write/commit_limits.hpp"

#include <atomic>
#include <functional>
#include <memory>

namespace streamfile::detail {

class LiveLog;
class Monitor;
class RetentionWorker;
class TopicWatch;

/// One open of a file, which the copies of a `Store` share. The runtime uses the engine through
/// this class. Thread-safe.
class Handle {
public:
    static Result<Store> open(const std::filesystem::path& path, const StoreOptions& options,
                              const Environment& environment);

    explicit Handle(std::shared_ptr<LiveLog> live);
    Handle(const Handle&) = delete;
    Handle& operator=(const Handle&) = delete;
    ~Handle();

    /// The path as the user gave it, for error messages.
    [[nodiscard]] const std::filesystem::path& path() const;
    /// The file's absolute path, which does not depend on the working directory.
    [[nodiscard]] const std::filesystem::path& location() const;
    [[nodiscard]] const FileHeader& header() const;
    [[nodiscard]] const StoreOptions& options() const;

    /// These implement `Store::commit` and `Store::submit`.
    Result<Committed> commit(const Commit& commit, Durability durability);
    Result<Ticket> submit(const Commit& commit, Durability durability);
    /// Makes a `written` commit for a handler, unless a value that it requires has changed or one
    /// that it changes is locked. Returns whether it did.
    Result<bool> try_commit(const Commit& commit);
    /// Commits one record, which has passed `check_record`, without copying it first.
    Result<Appended> append(const NewRecord& record, Durability durability);
    /// Checks records that will be committed with `Purpose::settlement`, for example those that a
    /// handler has published. Fails with `limit_exceeded` if the records would reach a `max_bytes`
    /// by themselves, or give the file too many keys. The writer checks neither limit when it
    /// admits a settlement. When the file is near its limit on keys, a successful check reserves
    /// room for the records' new keys.
    Result<void> check_limits(const CommitView& commit);
    /// Whether the `max_bytes` that covers the key, if any, has room for this many more bytes.
    [[nodiscard]] Result<bool> has_room(std::string_view key, std::uint64_t size_bytes) const;
    /// The retention policy that covers the key. The default one keeps everything.
    [[nodiscard]] Result<Retention> policy_of(std::string_view key) const;
    /// Takes the write lock, catches up with the file, and calls `work`, which may commit. Other
    /// handles get no turn meanwhile, unless retention or a failed write gives the lock up. So a
    /// commit that requires what `work` has read is all but sure to succeed. Keep the work brief.
    Result<void> keeping_write_lock(const std::function<Result<void>()>& work);
    /// Threads that read entries and then commit on that condition hold this meanwhile, so that
    /// they do not make each other fail. Take it before the write lock.
    [[nodiscard]] Mutex& turn_mutex() { return turn_mutex_; }
    /// Waits until all submitted commits are finished. It does not report a failed commit: the
    /// producer still learns of that from `submit`, `flush` or the ticket.
    Result<void> drain();
    /// Implements `Store::close`.
    Result<void> close();
    /// Whether a sync has failed, after which no commit can succeed.
    [[nodiscard]] bool has_failed_sync() const;
    /// Call this now and then on a handle that may sit idle while others change the file. It
    /// schedules retention for a `max_age` that another handle has set, and fails with `not_found`
    /// if the file was deleted or replaced.
    Result<void> check_file();
    /// Implements `Store::health`.
    Result<void> health();
    /// The `Monitor`, which delivers the handle's log lines and tracks failures of its background
    /// work. A forked child must not use it.
    [[nodiscard]] Monitor& monitor() const;

    /// Catches up with what other handles have written. The queries below answer as of the last
    /// refresh, or as of this handle's last written commit if that is later.
    Result<void> refresh();
    [[nodiscard]] Result<KeyRange> range(std::string_view key) const;
    [[nodiscard]] Result<std::optional<std::string>> entry(std::string_view name) const;
    /// Returns a user's value, unless it is absent or has expired.
    [[nodiscard]] Result<std::optional<std::string>> value(std::string_view name) const;
    /// Returns the id that the file had when this record was appended.
    [[nodiscard]] Result<FileId> timeline_of(std::string_view key, Sequence sequence) const;
    /// Visits the entries whose names start with `prefix`, in order of name.
    Result<void> for_each_entry(
        std::string_view prefix,
        const std::function<void(std::string_view name, std::string_view value)>& visit) const;
    /// Visits those of them whose names are greater than `after`, until `visit` returns false. Its
    /// cost follows the entries that are visited, but they may be from different moments.
    using EntryVisitor = std::function<Result<bool>(std::string_view name, std::string_view value)>;
    Result<void> scan_entries(std::string_view prefix, std::string_view after,
                              const EntryVisitor& visit) const;
    /// Whether the name of any entry starts with `prefix`.
    [[nodiscard]] Result<bool> has_entries(std::string_view prefix) const;
    [[nodiscard]] bool is_marked_ended() const;
    [[nodiscard]] bool has_file_policy() const;
    /// The format of the file, which an upgrade may change.
    [[nodiscard]] Format format() const;
    /// The number of changes to entries that were lost to damage, over the life of the file.
    [[nodiscard]] std::uint64_t lost_entries() const;

    /// Refreshes, and returns the place at which a reader of `key` would start. If `position` is a
    /// time that no record has reached yet, the place is the key's next sequence together with that
    /// time. Otherwise it is a sequence alone.
    Result<Place> resolve(std::string_view key, Position position);

    /// Makes a watch that fires when any process, this one included, may have changed one of its
    /// topics. To miss none, add the topics first, then read until there is nothing, and then
    /// wait. Each watch uses an inotify instance, of which Linux allows each user a limited number.
    Result<std::shared_ptr<TopicWatch>> watch();

    /// For an `Environment` without threads: does the background work that is due, such as syncing,
    /// writing a slot and applying retention. Returns the time at which to call it again.
    Instant run_due_work();

    /// All three fail in a forked child. On a read-only handle, `writer` and `retention_worker`
    /// fail.
    [[nodiscard]] Result<Writer*> writer() const;
    [[nodiscard]] Result<RetentionWorker*> retention_worker() const;
    [[nodiscard]] Result<std::shared_ptr<LiveLog>> live() const;

private:
    /// Calls `attempt` with the writer. After `no_space` it tries again, for as long as retention
    /// frees something or `StoreOptions::wait_for_space` allows. It waits for a locked value as
    /// long as for the write lock.
    template <class Attempt>
    auto write(const CommitView& commit, const Attempt& attempt)
        -> decltype(attempt(std::declval<Writer&>()));
    /// Pauses briefly after a commit was refused, and returns true if the commit should be tried
    /// again. Returns false at once if `patience` has passed since the first refusal.
    bool wait_after_refusal(Instant first_refusal, std::chrono::nanoseconds patience,
                            std::chrono::nanoseconds longest_pause);

    // The pointers are constant after construction. `writer_` and `retention_` are null if the
    // handle is read-only.
    std::shared_ptr<LiveLog> live_;
    std::shared_ptr<Writer> writer_;
    std::shared_ptr<RetentionWorker> retention_;
    std::shared_ptr<KeyReservations> reservations_;
    /// Set by `close`, so that the destructor does not close again and log a failure that the
    /// caller has already seen.
    std::atomic<bool> was_closed_{false};
    /// Serialises commits that require entries which were read just before.
    Mutex turn_mutex_;
};

/// Gives the library's own code access to the private parts of the public classes.
struct Access {
    static Handle& handle(const Store& store) { return *store.handle_; }
    static Store store(std::shared_ptr<Handle> handle) { return Store{std::move(handle)}; }
    static const Commit& commit(const Batch& batch);
    static Reader reader(std::unique_ptr<LogReader> reader);
    static LogReader& log_reader(const Reader& reader) { return *reader.reader_; }
};

}  // namespace streamfile::detail
