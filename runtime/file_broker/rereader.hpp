#pragma once

#include <streamfile/store.hpp>

#include <optional>

namespace streamfile::detail {

/// To move a reader forward by more records than this, seek instead of reading past them. At this
/// distance, seeking and reading cost about the same.
inline constexpr Sequence max_skipped_records = 1024;

/// Reads the record of a waiting retry from the file, when it was not kept in memory. One thread at
/// a time.
class Rereader {
public:
    /// Returns the record at `sequence`, whose views last until the next call. Fails with `damaged`
    /// or `freed` if the record is gone.
    Result<Record> read(const Store& store, std::string_view key, Sequence sequence);

private:
    std::optional<Reader> reader_;
    /// The sequence that `reader_` returns next, or 0 if that is not known.
    Sequence next_ = 0;
};

}  // namespace streamfile::detail
