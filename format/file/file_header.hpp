#pragma once

#include <streamfile/error.hpp>

#include "format/bytes/offset.hpp"

#include <array>
#include <optional>
#include <string>
#include <string_view>

// The three pages that a file starts with: its header and two slots.
namespace streamfile::detail {

inline constexpr std::uint32_t format_version = 1;
inline constexpr std::array<Offset, 2> slot_offsets{Offset{page_bytes}, Offset{2 * page_bytes}};
inline constexpr std::size_t slot_bytes = 112;
inline constexpr Offset first_frame_offset{3 * page_bytes};

struct FileHeader {
    std::uint32_t version = format_version;
    /// Features that a reader must know. None is defined.
    std::uint32_t required_features = 0;
    /// Features that a reader may ignore, and a writer must know. None is defined.
    std::uint32_t optional_features = 0;
    /// Stays the same when the file is rewritten.
    std::array<std::uint64_t, 2> id{};
    /// Differs in every physical file, and seeds the checksums of its frames.
    std::uint64_t salt = 0;

    bool operator==(const FileHeader&) const = default;
};

/// How much was ever committed up to some point. Across a hole, the difference is what was lost.
struct Totals {
    std::uint64_t sequences = 0;
    std::uint64_t entries = 0;

    bool operator==(const Totals&) const = default;
};

/// A boundary between frames, with all that the frame after it must repeat.
struct LogEnd {
    Offset offset = first_frame_offset;
    /// The low half of the checksum of the frame before.
    std::uint32_t chain = 0;
    Totals totals;

    bool operator==(const LogEnd&) const = default;
};

/// How far compaction has got in passing the file's path from one physical file to another.
enum class Replacement : std::uint8_t {
    /// The path leads to this file, and durably so.
    none,
    /// The path may have passed to another file, or to this one but not yet durably.
    pending,
    /// The path has passed to another file, and the frames of this one may be gone.
    done,
};

struct Slot {
    /// The newer slot has the greater generation. Its lowest bit says which slot it lies in.
    std::uint64_t generation = 0;
    LogEnd synced;
    /// The last frame of the newest synced checkpoint, or 0.
    Offset checkpoint{};
    Replacement replacement = Replacement::none;

    [[nodiscard]] Offset offset() const { return slot_offsets[generation % 2]; }
    bool operator==(const Slot&) const = default;
};

/// The id as 32 hexadecimal digits, in the order of its bytes in the file.
std::string id_text(const FileHeader& header);

std::string encode_slot(const FileHeader& header, const Slot& slot);

/// All three pages of a new file.
std::string encode_preamble(const FileHeader& header);

/// The sound slots among `bytes`, which start at the first slot. Newest first.
std::array<std::optional<Slot>, 2> decode_slots(std::string_view bytes);

/// Finds a sound copy of the header in the first bytes of a file, or says what the file is.
/// The message is a predicate, to follow the file's name.
Result<FileHeader> decode_preamble(std::string_view bytes);

/// Whether the header's own copy, at the start of `bytes`, is sound.
bool has_sound_header(std::string_view bytes);

}  // namespace streamfile::detail
