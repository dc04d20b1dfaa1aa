#pragma once

#include <streamfile/error.hpp>

#include "format/text/text.hpp"

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <optional>
#include <string_view>

namespace streamfile::detail {

/// For a line without an LF that comes after a stop signal, which its writer may have died of.
inline Error cut_by_stop() {
    return {ErrorCode::invalid_argument, "it has no LF, so the stop may have cut it short"};
}

/// Splits standard input at LF. The caller decides when to read, so it can tell when input pauses.
class LineSplitter {
public:
    /// Never holds much more than `max_line_bytes`.
    explicit LineSplitter(std::size_t max_line_bytes) : max_line_bytes_(max_line_bytes) {}

    /// The next line of those that have been read. It lasts until `read`.
    std::optional<Line> take();

    /// Whether `read` would return at once, now or after `patience` at most.
    [[nodiscard]] Result<bool> readable(std::chrono::milliseconds patience) const;

    /// Waits for more input. Call it when `take` gives nothing. Fails with `limit_exceeded` once
    /// the unfinished line is too long.
    Result<void> read();

    /// Drops the unfinished line, and the rest of it as that is read. It counts as taken.
    void skip_line();

    /// Whether bytes have been read that `take` has not given.
    [[nodiscard]] bool holds_bytes() const { return start_ < end_; }
    /// Whether `read` has met the end of input.
    [[nodiscard]] bool ended() const { return ended_; }
    [[nodiscard]] std::uint64_t lines_taken() const { return lines_taken_; }

private:
    struct Free {
        void operator()(char* memory) const { std::free(memory); }
    };

    Result<void> make_room();

    std::size_t max_line_bytes_;
    /// Grown with `realloc`, which moves the pages of a long line rather than copy them.
    std::unique_ptr<char, Free> buffer_;
    std::size_t capacity_ = 0;
    /// The next line starts at `start_`, and has no LF before `searched_`.
    std::size_t start_ = 0;
    std::size_t searched_ = 0;
    std::size_t end_ = 0;
    std::uint64_t lines_taken_ = 0;
    bool skipping_ = false;
    bool ended_ = false;
};

}  // namespace streamfile::detail
