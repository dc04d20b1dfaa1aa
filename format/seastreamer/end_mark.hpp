#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

// How a SeaStreamer file may end. See docs/format-seastreamer.md.
namespace streamfile::detail::sea {

/// The payload's size, the payload and the foot, with which every end mark ends.
std::string_view ending_of_end_mark();

/// No longer tail passes `is_rest_of_end_mark`.
std::size_t max_rest_of_end_mark_bytes(std::uint32_t interval_bytes);

/// Whether `tail`, which is all of a file from the end of a message at `offset_bytes`, is what that
/// message left of an end mark that it overwrote, and of any beacon in that mark.
bool is_rest_of_end_mark(std::string_view tail, std::uint64_t offset_bytes,
                         std::uint32_t interval_bytes);

}  // namespace streamfile::detail::sea
