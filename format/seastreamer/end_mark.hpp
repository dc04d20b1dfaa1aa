#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

// A SeaStreamer writer ends a file with an end mark. A writer that reopens the file writes its
// first message over that mark and does not truncate the file, so part of the mark may remain.
// These functions recognise such remains. See docs/format-seastreamer.md.
namespace streamfile::detail::sea {

/// Returns the bytes that every end mark ends with: the size of its payload, the payload itself and
/// the `Foot`.
std::string_view ending_of_end_mark();

/// Returns the most bytes that can remain of an overwritten end mark, including a beacon inside it.
std::size_t max_rest_of_end_mark_bytes(std::uint32_t interval_bytes);

/// Whether `tail` is the remains of an overwritten end mark, and of any beacon inside that mark.
/// `tail` runs from the end of the last message, at `offset_bytes`, to the end of the file.
bool is_rest_of_end_mark(std::string_view tail, std::uint64_t offset_bytes,
                         std::uint32_t interval_bytes);

}  // namespace streamfile::detail::sea
