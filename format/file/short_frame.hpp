#pragma once

#include "format/file/frame.hpp"

// Short frames: a compact form, in format 2, for a data frame that holds one record and nothing
// else. Its header leaves out all that follows from the frame before it, which starts in the same
// page. So the first frame that starts in a page is never short, and a reader can start there.
namespace streamfile::detail {

/// What a short frame takes from the frame before it.
struct Predecessor {
    LogEnd end;
    Timestamp time;
    Offset synced{};

    /// Returns nothing unless a short frame may follow `frame`.
    static std::optional<Predecessor> of(const Frame& frame) {
        if (!frame.time || page_floor(frame.end.offset) > frame.start.offset) return std::nullopt;
        return Predecessor{frame.end, *frame.time, frame.synced};
    }
};

/// Replaces the contents of `out` with the whole short frame of `record` that follows `before`, and
/// describes it in `frame`. The record's own sequence and timestamp are ignored.
void encode_short_frame(const Record& record, Sequence sequence, Timestamp time,
                        const Predecessor& before, std::uint64_t salt, Frame& frame, Buffer& out);

/// Returns how many bytes `decode_short_header` may need of the frame that `prefix` starts, or
/// nothing if that cannot be a short frame.
std::optional<std::size_t> short_header_bound(std::string_view prefix);

/// Checks and decodes the short frame after `before`. `bytes` may go on past its header. Returns
/// false if it is invalid.
[[nodiscard]] bool decode_short_header(std::string_view bytes, const Predecessor& before,
                                       std::uint64_t salt, Frame& frame);

}  // namespace streamfile::detail
