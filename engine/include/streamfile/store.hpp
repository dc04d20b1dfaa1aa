#pragma once

/// @file
/// The store, through which a program opens a stream file, appends and reads records, and keeps
/// values.

#include <streamfile/batch.hpp>
#include <streamfile/cursor.hpp>
#include <streamfile/error.hpp>
#include <streamfile/export.hpp>
#include <streamfile/options.hpp>
#include <streamfile/position.hpp>
#include <streamfile/reader.hpp>
#include <streamfile/record.hpp>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace streamfile {

namespace detail {
class Handle;
class Writer;
struct FrameStatus;
}  // namespace detail

/// The sequence that `Store::append` gave to its record.
struct Appended {
    Sequence sequence = 0;
    /// Whether the record was a repeat, by its `NewRecord::idempotency_key`. In that case nothing
    /// was appended, and `sequence` is that of the first record.
    bool duplicate = false;
};

/// The sequences that a commit gave to its records.
struct Committed {
    /// One sequence for each record, in the order in which the records were added to the batch.
    std::vector<Sequence> sequences;
    /// The indexes in `sequences` of the records that were repeats, in order.
    std::vector<std::size_t> duplicates = {};
};

/// A commit on its way to the disk. The commit goes on if the ticket is dropped, but then only a
/// later `Store::flush` or `Store::close` reports its failure. A ticket may outlive its `Store`.
class STREAMFILE_API Ticket {
public:
    /// Blocks until the commit is acknowledged or has failed. Any thread may call it, any number of
    /// times.
    [[nodiscard]] Result<Committed> wait() const;
    /// Returns whether `wait` would return at once.
    [[nodiscard]] bool ready() const;

private:
    friend detail::Writer;
    Ticket() = default;
    std::shared_ptr<detail::Writer> writer_;
    std::shared_ptr<detail::FrameStatus> frame_;
    Durability durability_ = Durability::durable;
    Committed committed_;
};

/// An open stream file. A store is thread-safe, and any number of processes may have the same file
/// open.
///
/// Copies of a `Store` share one handle, which closes when the last copy is destroyed. A forked
/// child may destroy the copies that it has inherited, and open the file again. Any other use of an
/// inherited copy fails with `closed`. A store that was moved from may only be assigned to or
/// destroyed.
class STREAMFILE_API Store {
public:
    /// Opens the file, or creates it atomically. A file that is not a stream file is never changed.
    /// Damage does not stop a file from opening: readers report it when they come to it. If the
    /// path holds no usable stream file, the call fails with `not_found`, `not_a_file`,
    /// `empty_file`, `foreign_file` or `newer_format`.
    [[nodiscard]] static Result<Store> open(const std::filesystem::path& path,
                                            const StoreOptions& options = {});

    /// Commits one record, as `commit` does.
    [[nodiscard]] Result<Appended> append(std::string_view key, std::string_view payload,
                                          const Headers& headers = {});
    /// Commits one record that may have any of the fields of `NewRecord`, as `commit` does.
    [[nodiscard]] Result<Appended> append(const NewRecord& record,
                                          std::optional<Durability> durability = {});

    /// Commits all of the batch or none of it, and blocks until the commit has reached
    /// `durability`. The default is `StoreOptions::durability`. Commits that arrive together from
    /// several threads share one write and one sync.
    ///
    /// After `outcome_unknown` the commit may have been made. Any other code, such as `no_space` or
    /// `timeout`, means that nothing was written. A commit that would reach a
    /// `Retention::max_bytes` by itself fails with `limit_exceeded`. After a failed sync every
    /// commit fails, until the file is opened again.
    ///
    /// A requirement or an `expected_last` that does not hold fails the commit with `conflict`. But
    /// if all records of the batch are repeats, the commit counts as made already: its conditions
    /// are not checked, and its changes to values are not made again. A repeat is acknowledged only
    /// once the first record has reached `durability`.
    ///
    /// Once the file is deleted or replaced, commits fail with `not_found`, and one that is under
    /// way fails with `outcome_unknown`. `written` commits that follow each other closely may still
    /// succeed until the next sync, which notices that the file is gone.
    [[nodiscard]] Result<Committed> commit(const Batch& batch,
                                           std::optional<Durability> durability = {});

    /// Starts a commit, and returns without waiting unless the buffers are full. The batch may be
    /// reused at once. Commits land in the order they were submitted.
    ///
    /// A failed write also fails the commits that were queued behind it. The next `submit` fails
    /// too, unless a ticket or `flush` has already reported the failure. So a producer always
    /// learns of a failure before any commit that it submits afterwards can land. Producers that
    /// share a handle do not each get this guarantee, so each one that needs it must open its own
    /// `Store`. `commit` and `append` do not check whether a submitted commit has failed, so call
    /// `flush` before switching to them.
    [[nodiscard]] Result<Ticket> submit(const Batch& batch,
                                        std::optional<Durability> durability = {});

    /// Makes everything that this handle has committed or submitted durable. Fails if a submitted
    /// commit has failed since the last flush.
    [[nodiscard]] Result<void> flush();

    /// Tells followers of every key that no more is coming. The next append removes the mark, but
    /// the commits that subscriptions make to settle messages do not.
    [[nodiscard]] Result<void> mark_end_of_stream();

    /// Reads one key, which need not exist yet. Fails with `invalid_argument` for a bad key.
    [[nodiscard]] Result<Reader> read(std::string_view key, Position from = Position::beginning(),
                                      const ReadOptions& options = {}) const;
    /// Reads these keys. The index leads to their blocks, so the rest of the file is not scanned.
    [[nodiscard]] Result<Reader> read_keys(const std::vector<std::string>& keys,
                                           Position from = Position::beginning(),
                                           const ReadOptions& options = {}) const;
    /// Reads every key, including keys that are created later.
    [[nodiscard]] Result<Reader> read_all(Position from = Position::beginning(),
                                          const ReadOptions& options = {}) const;

    /// Reads the keys that match `pattern`, including keys that are created later. In a pattern,
    /// `*` stands for any run of characters. Fails with `invalid_argument` for a bad pattern.
    [[nodiscard]] Result<Reader> read_matching(std::string_view pattern,
                                               Position from = Position::beginning(),
                                               const ReadOptions& options = {}) const;
    /// Lists the keys in use that match `pattern`. The cursor examines only the keys that start
    /// with the text before the pattern's first `*`.
    [[nodiscard]] Result<Cursor<KeyInfo>> keys(std::string_view pattern = "*") const;

    /// Returns a value, or nothing if it is absent or its lifetime is over. Like a reader, it sees
    /// every commit that is written, whichever process made it.
    [[nodiscard]] Result<std::optional<std::string>> get(std::string_view name) const;
    /// Lists the values whose names start with `prefix`.
    [[nodiscard]] Result<Cursor<NamedValue>> scan(std::string_view prefix = {}) const;
    /// Sets a value, in a commit of its own. To make a change depend on a value, use
    /// `Batch::require`.
    [[nodiscard]] Result<void> set(std::string_view name, std::string_view value);
    /// Sets a value that expires after `lifetime`, in a commit of its own.
    template <class Rep, class Period>
    [[nodiscard]] Result<void> set(std::string_view name, std::string_view value,
                                   std::chrono::duration<Rep, Period> lifetime) {
        Batch batch;
        batch.set(name, value, lifetime);
        return commit(batch).map([](const Committed&) {});
    }
    /// Erases a value, in a commit of its own.
    [[nodiscard]] Result<void> erase(std::string_view name);

    /// Flushes, and ends writing for every copy of this `Store`. Reading is still possible
    /// afterwards. If `close` is never called, destroying the last copy closes the store, and a
    /// failure is only logged. Closing may take a while, because it applies any retention that is
    /// due and waits for the write lock.
    [[nodiscard]] Result<void> close();

    /// Checks that the store is working as it should. The call fails with the first of these errors
    /// that applies:
    /// 1. The file was deleted or replaced.
    /// 2. A sync has failed.
    /// 3. Background work failed the last time that it ran. That work is applying retention,
    ///    compacting, and recording in the file how far it is synced.
    ///
    /// The first two errors last until the file is opened again.
    [[nodiscard]] Result<void> health() const;

    /// Returns the I/O path in use, which is `plain` where the kernel refuses io_uring.
    [[nodiscard]] IoPath io_path() const;

private:
    friend detail::Access;
    explicit Store(std::shared_ptr<detail::Handle> handle);
    std::shared_ptr<detail::Handle> handle_;
};

}  // namespace streamfile
