#pragma once

#include <streamfile/record.hpp>

#include "format/file/file_header.hpp"

#include <array>
#include <compare>
#include <optional>
#include <string>
#include <string_view>

// The names in a replica. They say enough that a restore can be planned from a listing alone.
// docs/format-replica.md describes them.
namespace streamfile::detail {

/// Names the folder of a generation, which holds a snapshot of one physical file, and the frames
/// that were written to it afterwards. A later generation sorts later.
struct GenerationName {
    std::uint64_t number = 0;
    /// When the replicator started it.
    Timestamp start{};
    /// The first half of the id that the file had before any restore.
    std::uint64_t origin = 0;
    FileId timeline{};
    std::uint64_t salt = 0;

    [[nodiscard]] bool is_of(const FileId& id, std::uint64_t file_salt) const {
        return timeline == id && salt == file_salt;
    }
    // NOLINTNEXTLINE(modernize-use-nullptr): the zero is the compiler's own.
    auto operator<=>(const GenerationName&) const = default;
};

/// Which moments a piece adds to those that can be restored.
enum class Moments : std::uint8_t {
    none,
    /// Only its end. The commits just before that cannot be restored.
    after_gap,
    /// Each of its commits.
    all,
};

/// Names a piece, which holds the bytes of a file from one frame up to another.
struct PieceName {
    Extent extent;
    /// The `LogEnd::chain` at its end.
    std::uint32_t chain = 0;
    /// The `link_to` the piece before it or, in the first piece, to the generation.
    std::uint32_t link = 0;
    /// A random number, so that no upload ever overwrites a piece.
    std::uint32_t tag = 0;
    std::uint64_t size_bytes = 0;
    Moments moments = Moments::none;
    /// The times of the earliest and of the last of its moments.
    Timestamp first{};
    Timestamp last{};

    [[nodiscard]] bool has_moments() const { return moments != Moments::none; }
    bool operator==(const PieceName&) const = default;
};

/// The head names the newest piece that has moments, so that its loss can be noticed.
struct Head {
    GenerationName generation;
    PieceName piece;

    bool operator==(const Head&) const = default;
};
inline constexpr std::string_view head_name = "head";
/// A later layout of a replica is marked by a name that starts with this, at the top of the place.
inline constexpr std::string_view later_layout_prefix = "layout-";
inline constexpr std::size_t max_head_bytes = 512;

using PieceFields = std::array<std::uint64_t, 9>;
PieceFields fields_of(const PieceName& piece);
PieceName piece_from(const PieceFields& fields);

std::string name_text(const GenerationName& generation);
std::string name_text(const PieceName& piece);
/// The path of a piece within its replica.
std::string name_text(const GenerationName& generation, const PieceName& piece);
/// Returns the number by which a piece refers to the name before it.
std::uint32_t link_to(std::string_view name);
std::string encode_head(const Head& head);

/// These return nothing for text that the functions above would not have made.
std::optional<GenerationName> parse_generation_name(std::string_view text);
std::optional<PieceName> parse_piece_name(std::string_view text);
std::optional<Head> decode_head(std::string_view text);

}  // namespace streamfile::detail
