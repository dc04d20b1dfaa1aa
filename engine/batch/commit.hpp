#pragma once

#include <streamfile/error.hpp>
#include <streamfile/record.hpp>

#include "format/errors/assert.hpp"
#include "format/file/frame.hpp"
#include "format/text/name.hpp"

#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace streamfile::detail {

/// A record that has no sequence yet.
struct PendingRecord {
    Record record;
    /// If false, the record gets the time of its commit.
    bool has_timestamp = false;

    [[nodiscard]] Timestamp timestamp_at(Timestamp commit_time) const {
        return has_timestamp ? record.timestamp : commit_time;
    }
};

/// What decides whether a record is appended. Few records have any of this, so it is kept apart.
struct RecordCondition {
    /// The record's index in its commit.
    std::size_t record = 0;
    std::string_view idempotency_key;
    std::optional<Sequence> expected_last;
};

/// Whether the record needs a `RecordCondition`.
inline bool has_condition(const NewRecord& record) {
    return !record.idempotency_key.empty() || record.expected_last;
}

/// Fails unless `name` may be the name of a value.
Result<void> check_value_name(std::string_view name);
/// Fails unless a value may be set with this name, these bytes and this lifetime.
Result<void> check_value(std::string_view name, std::string_view value,
                         std::optional<std::chrono::nanoseconds> lifetime = {});

/// What a commit is for. As a disk fills up, publishes are refused first, then settlements, and
/// metadata last. The writer relies on the values being in that order.
enum class Purpose : std::uint8_t {
    /// A producer's commit. It is the only kind that the writer checks against a policy's
    /// `max_bytes` and against the limit on keys, the only kind that may wait for space, and the
    /// only kind that removes the end-of-stream mark.
    publish,
    /// A subscription's settlements, with what its handlers published to this file, or a redrive.
    /// It is admitted even when a byte limit is reached, because settling messages is what lets
    /// retention make room.
    settlement,
    /// Changes to entries, with no records.
    metadata,
};

/// The writer refuses a commit with these codes if a value that it requires has changed, or if the
/// value lock covers one that it changes. `Handle` deals with both, so they never reach a user.
inline constexpr ErrorCode value_has_changed{254};
inline constexpr ErrorCode value_is_locked{255};

/// A view of a commit that has passed its checks. It does not own the memory that it points to.
struct CommitView {
    Purpose purpose;
    std::span<const PendingRecord> records = {};
    std::span<const Entry> entries = {};
    /// What is required of an entry that can expire is its `StoredValue::bytes` alone.
    std::span<const Entry> requirements = {};
    /// In the order of the records.
    std::span<const RecordCondition> conditions = {};
    /// Whether the whole commit is a repeat if all its records are. That is so for a producer's
    /// commit, but not for a handler's, whose changes to values do not depend on its records.
    bool repeats_as_a_whole = purpose == Purpose::publish;
};

/// Makes a `PendingRecord` that points into both arguments. `record` must have passed
/// `check_record`.
PendingRecord pending(const NewRecord& record, std::string_view extension = {});

/// A function that is called for a key which breaks a file's rules for names (`is_name`). It
/// returns the error to report, or success to allow the key. The default, `check_name`, always
/// returns an error. A broker that allows more names than a file does passes its own function.
using NameCheck = Result<void> (*)(std::string_view what, std::string_view name,
                                   std::size_t max_bytes);

/// Builds a commit: records and changes to entries that land together. It copies all that it is
/// given. Anything that exceeds a limit is left out, and makes `view` fail. Only one thread may use
/// it at a time.
class Commit {
public:
    explicit Commit(Purpose purpose, NameCheck check_key = check_name)
        : purpose_(purpose), check_key_(check_key) {}

    void set_purpose(Purpose purpose) { purpose_ = purpose; }

    /// Adds a record. `extension` is data that the runtime stores with a record, and that the
    /// engine does not interpret. A record with a `deliver_at` has an extension of its own.
    void add(const NewRecord& record, std::string_view extension = {});

    /// Sets an entry, whose name comes from `entry_name` or `pin_name`. If a commit changes an
    /// entry twice, the later change wins.
    void set(std::string_view name, std::string_view value);
    void erase(std::string_view name);
    /// Makes the commit fail with `conflict` unless the entry has this value once all earlier
    /// commits are applied. With no value, the entry must be absent. This is checked under the
    /// write lock.
    void require(std::string_view name, std::optional<std::string_view> value);

    /// These implement `Batch::set`, `Batch::erase` and `Batch::require`.
    void set_value(std::string_view name, std::string_view value,
                   std::optional<std::chrono::nanoseconds> lifetime);
    void erase_value(std::string_view name);
    void require_value(std::string_view name, std::optional<std::string_view> value);

    /// Adds the records, entries and requirements of `other`, and takes over its error if it has
    /// one.
    void append(const Commit& other);
    /// Empties the commit, and keeps some of its memory for reuse.
    void clear();

    /// How far the commit was filled at some moment.
    struct Mark {
        std::size_t records = 0;
        std::size_t entries = 0;
        std::size_t requirements = 0;
        std::size_t conditions = 0;
        std::size_t chunk = 0;
        std::size_t chunk_bytes = 0;
        std::size_t size_bytes = 0;
        bool has_error = false;
    };
    [[nodiscard]] Mark mark() const;
    /// Removes all that was added since `mark` was taken.
    void rewind(const Mark& mark);

    /// Returns a view that is valid until the commit next changes, or the first error in building
    /// it.
    [[nodiscard]] Result<CommitView> view() const {
        if (error_) return tl::unexpected(*error_);
        SF_ASSERT(purpose_ != Purpose::metadata || records_.empty());
        return CommitView{purpose_, records_, entries_, requirements_, conditions_};
    }
    [[nodiscard]] bool empty() const { return records_.empty() && entries_.empty(); }
    [[nodiscard]] std::size_t record_count() const { return records_.size(); }
    /// The size of the commit, as it is counted towards `limits::commit_bytes`.
    [[nodiscard]] std::size_t size_bytes() const { return size_bytes_; }

private:
    void copy(const PendingRecord& added);
    Entry copy(const Entry& entry);
    /// Stores the error of `checked` if it is the commit's first. Returns whether there is none.
    bool passes(const Result<void>& checked);
    void add_entry(std::vector<Entry>& list, const Entry& entry);
    /// Adds to the commit's size. If that would exceed the limit, it stores the error and returns
    /// false.
    bool grow_by(std::size_t size_bytes);
    /// Allocates `size` bytes in one of `chunks_`.
    char* room(std::size_t size);
    [[gnu::noinline]] void add_chunk(std::size_t size);
    /// Copies the bytes into one of `chunks_`, and returns a view of the copy.
    std::string_view keep(std::string_view bytes);

    Purpose purpose_;
    NameCheck check_key_;
    std::vector<PendingRecord> records_;
    std::vector<Entry> entries_;
    std::vector<Entry> requirements_;
    std::vector<RecordCondition> conditions_;
    /// Holds the commit's copies of the bytes that it was given. A chunk is never reallocated, so
    /// views into it stay valid.
    std::vector<Buffer> chunks_;
    /// The index of the chunk that is being filled.
    std::size_t chunk_ = 0;
    std::size_t size_bytes_ = 0;
    std::optional<Error> error_;
};

}  // namespace streamfile::detail
