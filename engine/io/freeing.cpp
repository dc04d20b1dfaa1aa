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

Result<std::uint64_t> punch_unheld(File& file, std::vector<Extent>& pages) {
    const bool is_any_held =
        SF_TRY(file.find_held({first_frame_offset, Offset{max_number}})).has_value();
    std::uint64_t punched_bytes = 0;
    std::vector<Extent> kept;
    for (std::vector<Extent> left{pages.rbegin(), pages.rend()}; !left.empty();) {
        const Extent stretch = left.back();
        left.pop_back();
        if (stretch.begin >= stretch.end) continue;
        if (const auto held = is_any_held ? SF_TRY(file.find_held(stretch)) : std::nullopt) {
            kept.push_back({std::max(stretch.begin, page_floor(held->begin)),
                            std::min(stretch.end, page_ceiling(held->end))});
            left.insert(left.end(),
                        {{kept.back().end, stretch.end}, {stretch.begin, kept.back().begin}});
            continue;
        }
        for (Offset begin = stretch.begin; begin < stretch.end; begin = begin + punch_bytes) {
            SF_TRY(file.punch({begin, std::min(begin + punch_bytes, stretch.end)}));
        }
        punched_bytes += stretch.size();
    }
    pages = std::move(kept);
    return punched_bytes;
}

Result<void> empty_replaced_file(File& file) {
    std::vector<Extent> pages{
        {first_frame_offset, page_floor(SF_TRY(file.truncate(first_frame_offset)))}};
    SF_TRY(punch_unheld(file, pages));
    return {};
}

}  // namespace streamfile::detail
