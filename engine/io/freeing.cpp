#include "engine/io/freeing.hpp"

#include "format/errors/try.hpp"

#include <array>

namespace streamfile::detail {
namespace {

/// The kernel holds up writes to a file while it punches a hole, so large holes are made in pieces.
constexpr std::uint64_t punch_bytes = 4 * mib;

}  // namespace

Result<void> write_zeros(File& file, Extent extent) {
    // This is not constant, so that it takes no space in the program.
    static std::array<char, 2 * mib> zeros{};
    for (Offset at = extent.begin; at < extent.end; at = at + zeros.size()) {
        SF_TRY(file.write(at, {zeros.data(), std::min(zeros.size(), extent.end - at)}));
    }
    return {};
}

Result<void> cut_off(File& file, Offset end) {
    const Offset size = SF_TRY(file.truncate(end));
    // The first byte goes last. If the process dies sooner, the next writer still finds a torn
    // tail.
    SF_TRY(write_zeros(file, {end + 1, size}));
    return write_zeros(file, {end, std::min(end + 1, size)});
}

Result<std::vector<Extent>> pieces_to_punch(File& file, std::span<const Extent> stretches) {
    const bool is_any_held = SF_TRY(file.is_held({first_frame_offset, Offset{max_number}}));
    std::vector<Extent> pieces;
    for (const Extent stretch : stretches) {
        for (Offset begin = stretch.begin; begin < stretch.end; begin = begin + punch_bytes) {
            const Extent piece{begin, std::min(begin + punch_bytes, stretch.end)};
            if (!is_any_held || !SF_TRY(file.is_held(piece))) pieces.push_back(piece);
        }
    }
    return pieces;
}

Result<void> empty_replaced_file(File& file) {
    const Extent left{first_frame_offset, page_floor(SF_TRY(file.truncate(first_frame_offset)))};
    for (const Extent piece : SF_TRY(pieces_to_punch(file, {&left, 1}))) SF_TRY(file.punch(piece));
    return {};
}

}  // namespace streamfile::detail
