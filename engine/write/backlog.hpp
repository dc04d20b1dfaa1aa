#pragma once

#include "engine/batch/commit.hpp"
#include "engine/log/log.hpp"
#include "engine/write/conditions.hpp"
#include "engine/write/draft.hpp"

#include <deque>
#include <memory>
#include <vector>

namespace streamfile::detail {

/// The commits that are appended and not yet written, as drafts in order. The backlog assigns
/// sequences and checks requirements. For both it looks first in the drafts, and then in the
/// catalog. Not thread-safe, and only for the holder of the write lock.
class Backlog {
public:
    explicit Backlog(std::chrono::milliseconds idempotency_window);

    /// Reads from `log` what the backlog needs to know of the file. Call it each time the write
    /// lock is taken, since other handles may have written meanwhile.
    void restart(Log& log);

    /// If the commit needs nothing of the backlog but a sequence, returns that sequence. That is so
    /// for a small record on its own, with no condition or timestamp, whose key is in use and in
    /// memory, while no draft is waiting.
    [[nodiscard]] std::optional<Sequence> sequence_for_bypass(const CommitView& commit) const;
    /// Whether the commit is a publish whose records are all repeats. Such a commit was made
    /// before, so nothing of it is checked or written again.
    [[nodiscard]] Result<bool> is_repeat(const CommitView& commit) const;
    /// Looks up all that `add` needs to know of the commit's keys, which may read pages. Fails if
    /// the commit's conditions or requirements do not hold, or if it is a publish whose new keys
    /// would exceed the file's limit on keys. Returns false if there is nothing to add.
    [[nodiscard]] Result<bool> prepare(const CommitView& commit);
    /// Gives each repeat of the prepared commit the sequence of its first record, and returns the
    /// indexes of the repeats. Call it after `add`, if there was anything to add.
    std::vector<std::size_t> answer_repeats(std::span<Sequence> sequences) const;
    /// Adds the commit that was just prepared to the last draft, or to a new one if the last is
    /// full or being written, and fills in a sequence for each record. If this throws, `is_spoiled`
    /// becomes true. `now` is the time of the commit.
    Draft& add(const CommitView& commit, std::span<Sequence> sequences, Timestamp now);
    /// Whether `add` has thrown. The last draft may then hold part of a commit, and so must not be
    /// written. This stays true until `restart`.
    [[nodiscard]] bool is_spoiled() const { return is_spoiled_; }

    /// The oldest draft whose write has not started, or null.
    [[nodiscard]] Draft* first_unstarted() const;
    /// Records that the write of `first_unstarted()` is starting. No further commit is added to
    /// that draft.
    void start_next();
    [[nodiscard]] bool has_started() const { return started_ > 0; }

    [[nodiscard]] bool empty() const { return drafts_.empty(); }
    [[nodiscard]] bool has_submitted() const;
    [[nodiscard]] std::size_t size_bytes() const { return size_bytes_; }
    [[nodiscard]] Draft& front() const { return *drafts_.front(); }
    [[nodiscard]] Draft& back() const { return *drafts_.back(); }
    void pop_front();

private:
    [[nodiscard]] bool has_open_draft() const;
    /// The draft that takes the next commit: the last of `drafts_`, or else the last of `spare_`.
    Draft& open_draft();
    /// Returns the key as it is after all drafts, with no block.
    Result<Draft::Key> look_up(std::string_view key);
    [[nodiscard]] const Draft::Key* find_key(std::string_view key) const;
    [[nodiscard]] EntryLookup entry_lookup() const;
    void remember_idempotency_keys(const CommitView& commit, std::span<const Sequence> sequences);
    [[nodiscard]] Result<void> check_key_count() const;

    std::chrono::milliseconds idempotency_window_;
    Log* log_ = nullptr;
    std::deque<std::unique_ptr<Draft>> drafts_;
    /// Finished drafts, which are kept so that their memory can be reused.
    std::vector<std::unique_ptr<Draft>> spare_;
    /// How many drafts, from the front, are being written.
    std::size_t started_ = 0;
    std::size_t size_bytes_ = 0;
    std::uint64_t last_number_ = 0;

    /// The key of each record of the prepared commit, in the open draft. A repeat has null.
    std::vector<Draft::Key*> prepared_;
    std::vector<Repeat> repeats_;

    // These describe the file as it will be once the drafts are written. The count of keys is exact
    // if it is anywhere near the limit.
    std::uint64_t key_count_ = 0;
    bool has_policies_ = false;
    bool is_marked_ended_ = false;
    bool has_lost_rows_ = false;
    bool is_spoiled_ = false;
};

}  // namespace streamfile::detail
