#pragma once

#include <streamfile/store.hpp>

#include "engine/read/log_reader.hpp"
#include "engine/store/handle.hpp"

#include <optional>

namespace streamfile::detail {

/// To move a reader forward by more records than this, seek instead of reading past them. At this
/// distance, seeking and reading cost about the same.
inline constexpr Sequence max_skipped_records = 1024;

/// Reads records by key and sequence. It is as quick as a `Reader` while each follows the one
/// before. A record's views last until the next call. One thread at a time.
class KeyReader {
public:
    /// `store` must outlive the reader.
    explicit KeyReader(const Store& store, Durability visibility = Durability::written)
        : store_(store), visibility_(visibility) {}

    /// Sets the key that `next` reads.
    void set_key(std::string_view key);
    /// Returns the first record from `sequence` on, or nothing at the end of the key. It fails as
    /// `Reader::next` does, but not for a loss that lies wholly before `sequence`.
    Result<std::optional<Record>> next(Sequence sequence) {
        if (sequence != next_ || !reader_) [[unlikely]]
            return move_and_read(sequence);
        Result<std::optional<Record>> record = reader_->next();
        if (!record || *record) next_ = record ? (*record)->sequence + 1 : after_loss();
        return record;
    }
    /// Does `next` as `LogReader::next_if_plain` does.
    [[gnu::always_inline]] bool next_if_plain(Sequence sequence, Record& record) {
        if (sequence != next_ || !reader_ || !Access::log_reader(*reader_).next_if_plain(record)) {
            return false;
        }
        next_ = record.sequence + 1;
        return true;
    }
    /// After a failure of `next`, what was lost.
    [[nodiscard]] Loss loss() const { return reader_ ? reader_->loss() : Loss{}; }

    /// Returns exactly this record. Fails with `damaged` or `freed` if it is gone.
    Result<Record> read(std::string_view key, Sequence sequence);
    /// Frees the buffers.
    void rest() { reader_.reset(); }

private:
    Result<std::optional<Record>> move_and_read(Sequence sequence);
    /// The value of `next_` after `reader_` has failed.
    [[nodiscard]] Sequence after_loss() const;

    const Store& store_;
    Durability visibility_;
    std::string key_;
    std::optional<Reader> reader_;
    /// The sequence that `reader_` returns next.
    Sequence next_ = 0;
};

}  // namespace streamfile::detail
