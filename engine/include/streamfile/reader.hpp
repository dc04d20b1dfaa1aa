#pragma once

/// @file
/// Readers, which read stored records and follow new ones.

#include <streamfile/duration.hpp>
#include <streamfile/error.hpp>
#include <streamfile/export.hpp>
#include <streamfile/options.hpp>
#include <streamfile/position.hpp>
#include <streamfile/record.hpp>

#include <chrono>
#include <memory>
#include <optional>
#include <string>

namespace streamfile {

namespace detail {
class LogReader;
struct Access;
}  // namespace detail

/// Settings of one `Reader`.
struct ReadOptions {
    /// How safely a record must be stored before the reader returns it. With `durable`, a record is
    /// returned only once it is synced, so that a power cut cannot lose it.
    Durability visibility = Durability::written;
    /// How long a reader at the end of the file keeps polling before it sleeps. Polling lowers
    /// latency, at the cost of keeping a core busy.
    std::chrono::microseconds spin{0};
};

/// A range of records that a reader could not return. It includes both `first` and `last`.
struct Loss {
    /// The key that has lost the records. Empty if it is not known which keys have lost records.
    std::string key;
    Sequence first = 0;
    Sequence last = 0;
};

/// Returns whether an error of `Reader::next` reports records that are gone. Reading can go on
/// after such an error.
[[nodiscard]] inline bool is_loss(const Error& error) {
    return error.code == ErrorCode::damaged || error.code == ErrorCode::freed;
}

/// Reads records in order of sequence within each key. Across keys the order is that of the
/// commits, except that the records of commits which were written together are grouped by key.
///
/// Only one thread may use a reader at a time. It takes no lock on the file, and may outlive its
/// `Store`. A reader that was moved from may only be assigned to or destroyed.
class STREAMFILE_API Reader {
public:
    Reader(Reader&&) noexcept;
    Reader& operator=(Reader&&) noexcept;
    ~Reader();

    /// Returns the next record, or nothing at the end of what is in the file now. The record's
    /// views are valid until the next call on this reader.
    ///
    /// After `damaged` or `freed`, `loss` says which records are gone, and the next call goes on
    /// after them. After any other error the next call tries the same place again.
    [[nodiscard]] Result<std::optional<Record>> next();

    /// Returns the next record, and waits for one if necessary. At the end of the file it sleeps
    /// until any process appends, and returns nothing if `timeout` passes first. If the file has
    /// the end-of-stream mark, it returns nothing without sleeping. If the file was deleted or
    /// replaced, it fails with `not_found` after the last record. In all else it behaves as
    /// `next()` does.
    [[nodiscard]] Result<std::optional<Record>> next(std::chrono::nanoseconds timeout);
    /// Waits for the next record, with a timeout in any unit.
    template <class Rep, class Period>
    [[nodiscard]] Result<std::optional<Record>> next(std::chrono::duration<Rep, Period> timeout) {
        return next(detail::saturated(timeout));
    }

    /// Moves the reader to `position` in each of its keys.
    [[nodiscard]] Result<void> seek(Position position);

    /// Returns the records that the last `damaged` or `freed` error reported as lost.
    [[nodiscard]] const Loss& loss() const;

    /// Returns whether the last `next` returned nothing, and the file has the mark that
    /// `Store::mark_end_of_stream` sets.
    [[nodiscard]] bool at_end_of_stream() const;

private:
    friend detail::Access;
    explicit Reader(std::unique_ptr<detail::LogReader> reader);
    std::unique_ptr<detail::LogReader> reader_;
};

}  // namespace streamfile
