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

/// The error for a last line that has no LF and arrives after a stop signal. The same signal may
/// have killed the process that was writing the line.
inline Error cut_by_stop() {
    return {ErrorCode::invalid_argument, "it has no LF, so the stop may have cut it short"};
}

/// Splits standard input into lines at each LF. It reads only when the caller calls `read`, so the
/// caller can first use `readable` to notice a pause in the input.
class LineSplitter {
public:
    /// The buffer never grows much beyond `max_line_bytes`.
    explicit LineSplitter(std::size_t max_line_bytes) : max_line_bytes_(max_line_bytes) {}

    /// Returns the next line that is complete in the buffer, if there is one. Its text is valid
    /// until the next call of `read`.
    std::optional<Line> take();

    /// Waits up to `timeout` for input, and returns whether `read` would now return without
    /// blocking.
    [[nodiscard]] Result<bool> readable(std::chrono::milliseconds timeout) const;

    /// Waits for more input and reads it. Call it when `take` returns nothing. Fails with
    /// `limit_exceeded` once the unfinished line is too long.
    Result<void> read();

    /// Drops the unfinished line, including the part that is still to be read. The line counts in
    /// `lines_taken`.
    void skip_line();

    /// Whether the buffer has bytes that `take` has not returned.
    [[nodiscard]] bool holds_bytes() const { return start_ < end_; }
    /// Whether `read` has reached the end of input.
    [[nodiscard]] bool ended() const { return ended_; }
    [[nodiscard]] std::uint64_t lines_taken() const { return lines_taken_; }

private:
    struct Free {
        void operator()(char* memory) const { std::free(memory); }
    };

    Result<void> make_room();

    std::size_t max_line_bytes_;
    /// The buffer grows with `realloc`, which can remap the pages of a large buffer instead of
    /// copying its bytes.
    std::unique_ptr<char, Free> buffer_;
    std::size_t capacity_ = 0;
    /// These are offsets into `buffer_`. The next line starts at `start_`, the search for its LF
    /// resumes at `searched_`, and the bytes read so far end at `end_`.
    std::size_t start_ = 0;
    std::size_t searched_ = 0;
    std::size_t end_ = 0;
    std::uint64_t lines_taken_ = 0;
    bool skipping_ = false;
    bool ended_ = false;
};

}  // namespace streamfile::detail
