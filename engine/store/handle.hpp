#pragma once

#include <streamfile/store.hpp>

#include "engine/commit/commit.hpp"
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

/// The sequences of a key that the file holds: from `floor` up to, and not including, `next`.
struct KeyRange {
    Sequence floor = 1;
    Sequence next = 1;
};

/// What the copies of a `Store` share, and all of the engine that the runtime sees. Thread-safe.
class Handle {
public:
    static Result<Store> open(const std::filesystem::path& path, const StoreOptions& options,
                              const Environment& environment);

    explicit Handle(std::shared_ptr<LiveLog> live);
    Handle(const Handle&) = delete;
    Handle& operator=(const Handle&) = delete;
    ~Handle();

    /// As it was given, for messages; and where the file is, whatever the working directory.
    [[nodiscard]] const std::filesystem::path& path() const;
    [[nodiscard]] const std::filesystem::path& location() const;
    [[nodiscard]] const FileHeader& header() const;
    [[nodiscard]] const StoreOptions& options() const;

    /// As `Store::commit` and `Store::submit`.
    Result<Committed> commit(const Commit& commit, Durability durability);
    Result<Ticket> submit(const Commit& commit, Durability durability);
    /// Fills in a sequence for each record.
    Result<void> commit(const CommitView& commit, Durability durability,
                        std::span<Sequence> sequences);
    /// Checks records that will later be committed with entries, which exempts them from the checks
    /// of a plain append. Fails with `limit_exceeded` if the file cannot hold them even by waiting.
    Result<void> check_limits(const CommitView& commit);
    /// Waits until what was submitted is written. A failure stays for its producer to hear of.
    Result<void> drain();
    /// As `Store::close`.
    Result<void> close();
    /// Whether a sync has failed, after which no commit can succeed.
    [[nodiscard]] bool has_failed_sync() const;
    /// For a handle that may sit idle while the file changes. It takes up a `max_age` that another
    /// has set, and fails with `not_found` if the file was deleted or replaced.
    Result<void> check_file();
    /// As `Store::health`.
    Result<void> health();
    /// Not for a forked child.
    [[nodiscard]] Monitor& monitor() const;

    /// Takes in what other handles have written. The queries below answer as of then, or of this
    /// handle's own last written commit if that is later.
    Result<void> refresh();
    [[nodiscard]] KeyRange range(std::string_view key) const;
    [[nodiscard]] std::optional<std::string> entry(std::string_view name) const;
    /// In order of name. `visit` runs under a lock, and must not call the engine.
    void for_each_entry(
        std::string_view prefix,
        const std::function<void(std::string_view name, std::string_view value)>& visit) const;
    /// How many changes to entries damage has taken in the life of the file.
    [[nodiscard]] std::uint64_t lost_entries() const;

    /// Refreshes, and gives the place at which a reader of `key` would start. It holds a time only
    /// if no record has reached that yet, and then lies at the key's next sequence.
    Result<Place> resolve(std::string_view key, Position position);

    /// Fires when any process, this one too, may have made new records readable. Make it first,
    /// then read until there is nothing, then wait. It takes one of the user's inotify instances.
    Result<std::shared_ptr<Watch>> watch();

    /// Without threads: syncs, records and frees as far as is due, and says when to call
    /// again.
    Instant run_due_work();

    /// All fail in a forked child; the first two also where the handle is read-only.
    [[nodiscard]] Result<Writer*> writer() const;
    [[nodiscard]] Result<RetentionWorker*> retention_worker() const;
    [[nodiscard]] Result<std::shared_ptr<LiveLog>> live() const;

private:
    /// Calls `attempt` with the writer, and again for as long as retention makes room for `commit`,
    /// or it may wait for that.
    template <class Attempt>
    auto write(const CommitView& commit, const Attempt& attempt)
        -> decltype(attempt(std::declval<Writer&>()));
    /// Sleeps for a part of `StoreOptions::wait_for_space`. False if that is over.
    bool wait_for_space(Instant since);

    std::shared_ptr<LiveLog> live_;
    std::shared_ptr<Writer> writer_;
    std::shared_ptr<RetentionWorker> retention_;
    std::shared_ptr<KeyReservations> reservations_;
    /// Set once a caller has had the result of `close`.
    std::atomic<bool> was_closed_{false};
};

/// The way from the public classes to what they hide.
struct Access {
    static Handle& handle(const Store& store) { return *store.handle_; }
    static Store store(std::shared_ptr<Handle> handle) { return Store{std::move(handle)}; }
    static const Commit& commit(const Batch& batch);
    static Reader reader(std::unique_ptr<LogReader> reader);
};

}  // namespace streamfile::detail
