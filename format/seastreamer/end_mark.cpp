#include "format/seastreamer/end_mark.hpp"

#include "format/seastreamer/seastreamer.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail::sea {
namespace {

constexpr std::size_t ending_bytes = sizeof(std::uint32_t) + end_mark.size() + foot_bytes;
/// How many bytes differ from one end mark to another. They are the low six bytes of the mark's
/// 8-byte time, which lies just before the last `ending_bytes` of the mark. The two high bytes are
/// zero until the year 10889.
constexpr std::size_t varying_time_bytes = 6;

/// Returns an encoded end mark whose time is 0.
std::string_view blank_end_mark() {
    static const std::string mark = [] {
        std::string bytes;
        append_message(bytes, {std::string{internal_key}}, end_mark, crc_of(end_mark));
        return bytes;
    }();
    return mark;
}

/// Whether `bytes` are a suffix of an end mark, or a whole one. The mark may have any time.
bool ends_end_mark(std::string_view bytes) {
    const std::string_view mark = blank_end_mark();
    if (bytes.size() > mark.size()) return false;
    for (std::size_t back = 1; back <= bytes.size(); ++back) {
        const bool varies = back > ending_bytes && back <= ending_bytes + varying_time_bytes;
        if (!varies && bytes[bytes.size() - back] != mark[mark.size() - back]) return false;
    }
    return true;
}

/// Whether `bytes` could be the last part of a beacon, cut anywhere within the beacon's list of
/// per-key summaries (see `Marker`).
bool ends_beacon(std::string_view bytes) {
    // The shard, the sequence, the time and the CRC follow a marker's key.
    constexpr std::size_t after_key_bytes = 3 * sizeof(std::uint64_t) + sizeof(Crc);
    constexpr std::size_t from_time_bytes = sizeof(std::uint64_t) + sizeof(Crc);
    if (!bytes.ends_with(delimiter)) return false;
    bytes.remove_suffix(1);
    while (bytes.size() >= from_time_bytes) {
        if (bytes[bytes.size() - from_time_bytes] != 0) return false;
        if (bytes.size() <= after_key_bytes) break;
        bytes.remove_suffix(after_key_bytes);
        // Go back over the key, to the byte that gives its size.
        std::size_t key_bytes = 0;
        for (; key_bytes == 0 || static_cast<unsigned char>(bytes.back()) != key_bytes;
             ++key_bytes) {
            if (!is_name(bytes.substr(bytes.size() - 1))) return false;
            bytes.remove_suffix(1);
            if (bytes.empty()) return true;
        }
        bytes.remove_suffix(1);
    }
    return true;
}

}  // namespace

std::string_view ending_of_end_mark() {
    return blank_end_mark().substr(blank_end_mark().size() - ending_bytes);
}

std::size_t max_rest_of_end_mark_bytes(std::uint32_t interval_bytes) {
    return bare_beacon_bytes + markers_per_beacon(interval_bytes) * max_marker_bytes +
           blank_end_mark().size();
}

bool is_rest_of_end_mark(std::string_view tail, std::uint64_t offset_bytes,
                         std::uint32_t interval_bytes) {
    const std::size_t mark_bytes = blank_end_mark().size();
    const std::size_t past_beacon_bytes = offset_bytes % interval_bytes;
    const std::size_t before_beacon_bytes = interval_bytes - past_beacon_bytes;
    if (tail.size() > before_beacon_bytes) {
        // The tail includes an offset at which a beacon is due. It can then be the remains of an
        // end mark only if a beacon interrupted that mark, and the new message stopped short of the
        // beacon. So the beacon must be whole, and the bytes around it must join up into a suffix
        // of an end mark.
        const DecodedBeacon found = decode_beacon(tail.substr(before_beacon_bytes));
        if (found.kind != DecodedBeacon::Kind::whole) return false;
        const std::string_view after = tail.substr(before_beacon_bytes + found.size_bytes);
        const std::string spliced = std::string{tail.substr(0, before_beacon_bytes)}.append(after);
        return after.size() == found.beacon.left_bytes && spliced.size() < mark_bytes &&
               ends_end_mark(spliced);
    }
    if (tail.size() < mark_bytes && ends_end_mark(tail)) return true;

    // The tail can still be the remains of an end mark that had a beacon inside it, if the writer
    // that overwrote the mark put a shorter beacon in that place. The tail is then a suffix of the
    // old beacon, followed by a suffix of the end mark.
    if (offset_bytes < interval_bytes ||
        past_beacon_bytes + tail.size() > max_rest_of_end_mark_bytes(interval_bytes)) {
        return false;
    }
    for (std::size_t split = tail.size(); split > 0 && ends_end_mark(tail.substr(split)); --split) {
        if (ends_beacon(tail.substr(0, split))) return true;
    }
    return false;
}

}  // namespace streamfile::detail::sea
