#pragma once

#include <streamfile/error.hpp>

#include "format/bytes/offset.hpp"

#include <array>
#include <optional>
#include <string>
#include <string_view>

// The preamble: the three pages that a file starts with, which hold its header and its two slots.
namespace streamfile::detail {

/// A version of the file format. Format 1 keeps its whole catalog in tables, and so in memory.
// NOLINTNEXTLINE(performance-enum-size): the header stores it in four bytes.
enum class Format : std::uint32_t { one = 1, two = 2 };
inline constexpr Format newest_format = Format::two;

inline constexpr std::array<Offset, 2> slot_offsets{Offset{page_bytes}, Offset{2 * page_bytes}};
inline constexpr std::size_t slot_bytes = 112;
inline constexpr Offset first_frame_offset{3 * page_bytes};

using FileId = std::array<std::uint64_t, 2>;

struct FileHeader {
    Format format = newest_format;
    /// A bit for each feature of the format that a program must know in order to read the file. No
    /// such feature is defined yet.
    std::uint32_t required_features = 0;
    /// A bit for each feature of the format that a reader may ignore, but a writer must know. No
    /// such feature is defined yet.
    std::uint32_t optional_features = 0;
    /// The file's random id. Compaction and backup keep it, and a restore draws a new one.
    FileId id{};
    /// A random number, which each copy that moves the frames draws anew. It seeds the checksums of
    /// the frames.
    std::uint64_t salt = 0;

    bool operator==(const FileHeader&) const = default;
};

/// How many sequences and entry changes were committed before some point in the log. Comparing the
/// totals on both sides of a hole tells how many were lost in the hole.
struct Totals {
    std::uint64_t sequences = 0;
    std::uint64_t entries = 0;

    bool operator==(const Totals&) const = default;
};

/// A boundary between two frames. The header of the frame that starts here must repeat `chain` and
/// `totals`, which shows that it continues this log.
struct LogEnd {
    Offset offset = first_frame_offset;
    /// The low 32 bits of the previous frame's checksum.
    std::uint32_t chain = 0;
    Totals totals;

    bool operator==(const LogEnd&) const = default;
};

/// How far compaction has got in replacing one physical file by another at the same path.
enum class Replacement : std::uint8_t {
    /// No replacement is under way: the path durably names this file.
    none,
    /// A compaction is passing the path on. In the old file, this means that the path may already
    /// name the successor. In the successor, it means that the rename may not be durable yet.
    pending,
    /// The path names another file, and the frames of this one may be gone.
    done,
};

/// Says how far the file was synced, and which checkpoint to load when the file is opened. Writers
/// use the two slots in turn, so a torn write leaves the other one intact.
struct Slot {
    /// Counts the writes of slots, so the newer slot has the greater generation. An even generation
    /// is stored in slot 0, and an odd one in slot 1.
    std::uint64_t generation = 0;
    LogEnd synced;
    /// The offset of the last frame of the newest synced checkpoint, or 0 if there is none.
    Offset checkpoint{};
    Replacement replacement = Replacement::none;

    [[nodiscard]] Offset offset() const { return slot_offsets[generation % 2]; }
    bool operator==(const Slot&) const = default;
};

/// The id as 32 hexadecimal digits, in the order of its bytes in the file.
std::string id_text(const FileId& id);

std::string encode_slot(const FileHeader& header, const Slot& slot);

/// Returns the three pages that a new file starts with.
std::string encode_preamble(const FileHeader& header);

/// Decodes both slots from `bytes`, which start at the first slot. The newer valid slot comes
/// first, and an invalid one is left empty.
std::array<std::optional<Slot>, 2> decode_slots(std::string_view bytes);

/// Decodes the file's header from `bytes`, the start of a file. The header is stored at offset 0
/// and in each slot, and any valid copy will do. An error's message is a phrase such as "is empty",
/// which the caller puts after the file's name.
Result<FileHeader> decode_preamble(std::string_view bytes);

/// Whether the file's header at offset 0 is valid. Each slot holds a copy of the header, but those
/// copies are not looked at.
bool has_sound_header(std::string_view bytes);

}  // namespace streamfile::detail
