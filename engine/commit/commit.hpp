#pragma once

#include <streamfile/error.hpp>
#include <streamfile/record.hpp>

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
    /// Otherwise it gets the time of the commit.
    bool has_timestamp = false;
};

/// What a commit is for. On a disk that fills, commits are refused in this order.
enum class Purpose : std::uint8_t {
    /// A producer's commit. It alone is held to byte limits and to the limit on keys, may wait for
    /// space, and removes the mark that ends the stream.
    publish,
    /// The outcomes of messages, with what their handlers published, or a redrive. No limit keeps
    /// it out, because settling messages is what lets retention make room.
    settlement,
    /// Changes to entries, with no records.
    metadata,
};

/// One commit that has passed its checks. The memory belongs to someone else.
struct CommitView {
    Purpose purpose;
    std::span<const PendingRecord> records = {};
    std::span<const Entry> entries = {};
    std::span<const Entry> requirements = {};
};

/// A view of a record that `check_record` has passed.
PendingRecord pending(const NewRecord& record);

/// Decides on a name that `is_name` has refused. For a file it is `check_name`, which says why. A
/// broker whose names may hold more has its own.
using NameCheck = Result<void> (*)(std::string_view what, std::string_view name,
                                   std::size_t max_bytes);

/// Records and changes to entries that land together. It copies all it is given. What is past a
/// limit is left out, and makes `view` fail. One thread at a time.
class Commit {
public:
    explicit Commit(Purpose purpose, NameCheck check_key = check_name)
        : purpose_(purpose), check_key_(check_key) {}

    void set_purpose(Purpose purpose) { purpose_ = purpose; }

    /// Only the runtime gives an extension.
    void add(const NewRecord& record, std::string_view extension = {});

    /// Entry names come from `entry_name` or `pin_name`. Of two changes to one, the later holds.
    void set(std::string_view name, std::string_view value);
    void erase(std::string_view name);
    /// Makes the commit fail with `conflict` unless the entry has this value, or is absent if given
    /// none, after all commits before it. Checked under the write lock.
    void require(std::string_view name, std::optional<std::string_view> value);

    /// Adds all that `other` holds, and its error.
    void append(const Commit& other);
    /// Keeps some memory for the next commit.
    void clear();

    [[nodiscard]] Result<CommitView> view() const;
    [[nodiscard]] bool empty() const { return records_.empty() && entries_.empty(); }
    [[nodiscard]] std::size_t record_count() const { return records_.size(); }
    /// What counts towards `limits::commit_bytes`.
    [[nodiscard]] std::size_t size_bytes() const { return size_bytes_; }

private:
    void copy(const PendingRecord& added);
    Entry copy(const Entry& entry);
    void add_entry(std::vector<Entry>& list, const Entry& entry);
    bool admit(std::size_t size_bytes);
    char* room(std::size_t size);
    [[gnu::noinline]] void add_chunk(std::size_t size);
    std::string_view keep(std::string_view bytes);

    Purpose purpose_;
    NameCheck check_key_;
    std::vector<PendingRecord> records_;
    std::vector<Entry> entries_;
    std::vector<Entry> requirements_;
    /// Chunks never grow, so views into them stay good.
    std::vector<Buffer> chunks_;
    std::size_t chunk_ = 0;
    std::size_t size_bytes_ = 0;
    std::optional<Error> error_;
};

}  // namespace streamfile::detail
