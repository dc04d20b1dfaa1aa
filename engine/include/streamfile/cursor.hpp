#pragma once

/// @file
/// Cursors, which list the keys or the values of a file, and the items that they return.

#include <streamfile/error.hpp>
#include <streamfile/record.hpp>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>

namespace streamfile {

/// The sequences and the size of one key, as `Store::keys` and `info` report them.
struct KeyInfo {
    std::string key;
    /// The oldest sequence that is kept. If no record is kept, it is `last` + 1.
    Sequence first = 0;
    /// The sequence of the last record that was appended to the key.
    Sequence last = 0;
    /// The number of records that are kept.
    std::uint64_t records = 0;
    /// The space that the key takes in the file, after compression. This is what counts towards a
    /// `Retention::max_bytes`.
    std::uint64_t stored_bytes = 0;
    /// An upper bound on the timestamps of the key's records. It is `Timestamp::min()` if no record
    /// is kept.
    Timestamp latest;
};

/// A value that `Store::scan` has found.
struct NamedValue {
    std::string name;
    std::string value;
    /// When the value's lifetime ends, if it has one.
    std::optional<Timestamp> expires;
};

/// Goes through keys or values in order of name, in memory that does not grow with their number.
///
/// A name that exists for the whole time that the cursor is in use is listed exactly once. Changes
/// that are made meanwhile may or may not show. Only one thread may use a cursor at a time. It
/// takes no lock on the file, and may outlive its `Store`. A cursor that was moved from may only be
/// assigned to or destroyed.
template <class Item>
class Cursor {
public:
    Cursor(Cursor&&) noexcept = default;
    Cursor& operator=(Cursor&&) noexcept = default;

    /// Returns the next item, or nothing after the last. After `damaged`, whose message says which
    /// names are lost, the next call continues after them. After any other error the next call
    /// tries the same place again.
    [[nodiscard]] Result<std::optional<Item>> next() { return next_(); }

private:
    friend class Store;
    explicit Cursor(std::function<Result<std::optional<Item>>()> next) : next_(std::move(next)) {}
    std::function<Result<std::optional<Item>>()> next_;
};

}  // namespace streamfile
