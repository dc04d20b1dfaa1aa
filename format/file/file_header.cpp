#include "format/file/file_header.hpp"

#include "format/bytes/bytes.hpp"
#include "format/bytes/checksum.hpp"
#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"
#include "format/seastreamer/seastreamer.hpp"

namespace streamfile::detail {
namespace {

constexpr std::string_view magic{"\x89SSF\r\n\x1a\n", 8};
constexpr std::size_t header_bytes = 56;

/// Appends the checksum of `out`, seeded with the offset at which it will be stored.
void seal(Buffer& out, Offset place) {
    out.fixed(checksum(out.view(), to_bytes(place)));
}

/// Checks the checksum that ends the first `size` bytes. Returns a parser for the bytes before the
/// checksum, or nothing if it does not match.
std::optional<Parser> unseal(std::string_view bytes, std::size_t size, Offset place) {
    Parser parser{bytes};
    const std::string_view covered = parser.bytes(size - sizeof(std::uint64_t));
    const auto stored = parser.fixed<std::uint64_t>();
    if (!parser.ok() || stored != checksum(covered, to_bytes(place))) return std::nullopt;
    return Parser{covered};
}

Buffer encode_header(const FileHeader& header) {
    Buffer out;
    out.bytes(magic);
    out.fixed(static_cast<std::uint32_t>(header.format));
    out.fixed(header.required_features);
    out.fixed(header.optional_features);
    out.fixed(std::uint32_t{0});
    out.fixed(header.id[0]);
    out.fixed(header.id[1]);
    out.fixed(header.salt);
    seal(out, Offset{0});
    SF_ASSERT(out.size() == header_bytes);
    return out;
}

std::optional<FileHeader> decode_header(std::string_view bytes) {
    auto parser = unseal(bytes, header_bytes, Offset{0});
    if (!parser || parser->bytes(magic.size()) != magic) return std::nullopt;
    FileHeader header;
    header.format = Format{parser->fixed<std::uint32_t>()};
    header.required_features = parser->fixed<std::uint32_t>();
    header.optional_features = parser->fixed<std::uint32_t>();
    parser->fixed<std::uint32_t>();
    header.id = {parser->fixed<std::uint64_t>(), parser->fixed<std::uint64_t>()};
    header.salt = parser->fixed<std::uint64_t>();
    return header;
}

std::optional<Slot> decode_slot(std::string_view bytes, Offset place) {
    auto parser = unseal(bytes, slot_bytes, place);
    if (!parser) return std::nullopt;
    parser->bytes(header_bytes);
    Slot slot;
    slot.generation = parser->fixed<std::uint64_t>();
    slot.synced.offset = Offset{parser->fixed<std::uint64_t>()};
    slot.synced.totals = {parser->fixed<std::uint64_t>(), parser->fixed<std::uint64_t>()};
    slot.synced.chain = parser->fixed<std::uint32_t>();
    const auto replacement = parser->fixed<std::uint32_t>();
    slot.replacement = static_cast<Replacement>(replacement);
    slot.checkpoint = Offset{parser->fixed<std::uint64_t>()};
    const bool plausible =
        slot.offset() == place && slot.synced.offset >= first_frame_offset &&
        slot.checkpoint < slot.synced.offset &&
        replacement <= static_cast<std::uint32_t>(Replacement::done) &&
        std::max({slot.generation, to_bytes(slot.synced.offset), slot.synced.totals.sequences,
                  slot.synced.totals.entries}) <= max_number;
    return plausible ? std::optional{slot} : std::nullopt;
}

std::string_view from(std::string_view bytes, std::uint64_t start) {
    return bytes.substr(std::min<std::uint64_t>(start, bytes.size()));
}

tl::unexpected<Error> newer_format(Format format) {
    return fail(ErrorCode::newer_format,
                "is in a newer format: version {}, and this streamfile reads up to version {}; "
                "upgrade streamfile",
                static_cast<std::uint32_t>(format), static_cast<std::uint32_t>(newest_format));
}

}  // namespace

std::string id_text(const FileId& id) {
    return fmt::format("{:016x}{:016x}", __builtin_bswap64(id[0]), __builtin_bswap64(id[1]));
}

std::string encode_slot(const FileHeader& header, const Slot& slot) {
    Buffer out = encode_header(header);
    out.fixed(slot.generation);
    out.fixed(to_bytes(slot.synced.offset));
    out.fixed(slot.synced.totals.sequences);
    out.fixed(slot.synced.totals.entries);
    out.fixed(slot.synced.chain);
    out.fixed(static_cast<std::uint32_t>(slot.replacement));
    out.fixed(to_bytes(slot.checkpoint));
    seal(out, slot.offset());
    SF_ASSERT(out.size() == slot_bytes);
    return std::string{out.view()};
}

std::string encode_preamble(const FileHeader& header) {
    std::string pages(to_bytes(first_frame_offset), '\0');
    pages.replace(0, header_bytes, encode_header(header).view());
    for (Slot slot; slot.generation < 2; ++slot.generation) {
        pages.replace(to_bytes(slot.offset()), slot_bytes, encode_slot(header, slot));
    }
    return pages;
}

std::array<std::optional<Slot>, 2> decode_slots(std::string_view bytes) {
    std::array slots{decode_slot(bytes, slot_offsets[0]),
                     decode_slot(from(bytes, page_bytes), slot_offsets[1])};
    if (slots[1] && (!slots[0] || slots[1]->generation > slots[0]->generation)) {
        std::swap(slots[0], slots[1]);
    }
    return slots;
}

Result<FileHeader> decode_preamble(std::string_view bytes) {
    if (bytes.empty()) {
        return fail(ErrorCode::empty_file,
                    "is empty, so not a stream file; remove it to have a new one created");
    }
    std::optional<FileHeader> header = decode_header(bytes);
    for (const Offset place : slot_offsets) {
        const std::string_view slot = from(bytes, to_bytes(place));
        if (!header && decode_slot(slot, place)) header = decode_header(slot);
    }
    if (!header) {
        if (bytes.starts_with(sea::magic)) {
            return fail(ErrorCode::foreign_file,
                        "is a SeaStreamer file: make a stream file of it with 'ssctl convert FILE "
                        "NEW --to streamfile'");
        }
        if (!magic.starts_with(bytes.substr(0, magic.size()))) {
            return fail(ErrorCode::foreign_file, "is not a stream file: it lacks the magic bytes");
        }
        return fail(ErrorCode::damaged, "is damaged: no copy of its header is whole");
    }
    if (header->format < Format::one || header->format > newest_format) {
        return newer_format(header->format);
    }
    if (header->required_features != 0) {
        return fail(ErrorCode::newer_format,
                    "is in a newer format: it needs features {:#x}; upgrade streamfile",
                    header->required_features);
    }
    return *header;
}

bool has_sound_header(std::string_view bytes) {
    return decode_header(bytes).has_value();
}

}  // namespace streamfile::detail
