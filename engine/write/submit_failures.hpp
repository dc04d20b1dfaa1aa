#pragma once

#include <streamfile/error.hpp>

#include <cstdint>
#include <optional>
#include <utility>

namespace streamfile::detail {

/// Remembers that submitted commits have failed, because nobody may be waiting for their tickets.
/// Both the next `flush` and the next `submit` report the failure. `submit` does so to keep a new
/// commit from landing while earlier commits of the same producer are missing. Not thread-safe.
class SubmitFailures {
public:
    /// Records that a submitted commit has failed. `first_draft` is the number of the oldest draft
    /// that the same failure hit.
    void add(const Error& error, std::uint64_t first_draft) {
        if (!first_since_flush_) first_since_flush_ = error;
        unreported_from_ = first_draft;
    }

    /// Returns the error for `flush` to report, and forgets it.
    std::optional<Error> take_for_flush() {
        unreported_from_.reset();
        return std::exchange(first_since_flush_, std::nullopt);
    }

    /// Returns the error with which this `submit` must fail. Returns nothing if there was no
    /// failure, or if `submit`, `flush` or a ticket has already reported the latest one.
    std::optional<Error> take_for_submit() {
        return std::exchange(unreported_from_, std::nullopt) ? first_since_flush_ : std::nullopt;
    }

    /// Records that a ticket has told the producer that this draft failed.
    void note_reported(std::uint64_t draft) {
        if (draft >= unreported_from_) unreported_from_.reset();
    }

private:
    std::optional<Error> first_since_flush_;
    /// The number of the first draft that was lost in the latest failure. It is cleared once
    /// `submit`, `flush` or a ticket has reported that failure.
    std::optional<std::uint64_t> unreported_from_;
};

}  // namespace streamfile::detail
