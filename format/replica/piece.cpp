#include "format/replica/piece.hpp"

#include "format/bytes/checksum.hpp"
#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

constexpr std::string_view piece_magic{"\x89SSP\r\n\x1a\n"};
constexpr std::uint32_t piece_version = 1;

std::uint64_t piece_header_checksum(std::string_view bytes, std::string_view path) {
    return checksum(bytes.substr(0, piece_header_bytes - sizeof(std::uint64_t)), checksum(path));
}

}  // namespace

std::string encode_piece_header(const PieceHeader& header, std::string_view path) {
    Buffer out;
    out.bytes(piece_magic);
    out.fixed(piece_version);
    out.fixed(static_cast<std::uint32_t>(header.format));
    for (const std::uint64_t number :
         {header.totals.sequences, header.totals.entries, to_bytes(header.checkpoint),
          std::uint64_t{header.has_holes}, header.chunks_checksum}) {
        out.fixed(number);
    }
    for (const std::uint64_t number : fields_of(header.parent)) out.fixed(number);
    out.fixed(piece_header_checksum(out.view(), path));
    SF_ASSERT(out.size() == piece_header_bytes);
    return std::string{out.view()};
}

Result<PieceHeader> decode_piece_header(std::string_view bytes, std::string_view path) {
    Parser parser{bytes};
    parser.require(parser.bytes(piece_magic.size()) == piece_magic);
    const auto version = parser.fixed<std::uint32_t>();
    PieceHeader header;
    header.format = Format{parser.fixed<std::uint32_t>()};
    header.totals = {parser.fixed<std::uint64_t>(), parser.fixed<std::uint64_t>()};
    header.checkpoint = Offset{parser.fixed<std::uint64_t>()};
    header.has_holes = parser.fixed<std::uint64_t>() != 0;
    header.chunks_checksum = parser.fixed<std::uint64_t>();
    PieceFields parent{};
    for (std::uint64_t& number : parent) number = parser.fixed<std::uint64_t>();
    header.parent = piece_from(parent);
    parser.require(parser.fixed<std::uint64_t>() == piece_header_checksum(bytes, path));
    if (!parser.ok() || header.format < Format::one) return fail(ErrorCode::damaged, "is changed");
    if (version != piece_version || header.format > newest_format) {
        return fail(ErrorCode::newer_format, "is in a newer format; upgrade streamfile");
    }
    return header;
}

std::optional<ChunkHeader> decode_chunk_header(std::string_view bytes, Extent allowed) {
    Parser parser{bytes};
    const Offset begin{parser.fixed<std::uint64_t>()};
    const ChunkHeader header{{begin, begin + parser.fixed<std::uint32_t>()},
                             parser.fixed<std::uint32_t>()};
    if (!parser.ok() || begin >= allowed.end || !allowed.contains(header.extent) ||
        header.extent.size() > max_chunk_bytes || header.stored_bytes == 0 ||
        header.stored_bytes > header.extent.size()) {
        return std::nullopt;
    }
    return header;
}

std::string_view ChunkCodec::encode(Offset offset, std::string_view plain) {
    SF_ASSERT(!plain.empty() && plain.size() <= max_chunk_bytes);
    buffer_.clear();
    char* const stored = buffer_.extend(chunk_header_bytes + plain.size()) + chunk_header_bytes;
    const std::optional<std::size_t> compressed = zstd_.compress(plain, {stored, plain.size() - 1});
    if (!compressed) copy_bytes(plain, stored);
    const std::size_t stored_bytes = compressed.value_or(plain.size());
    // The buffer has its full capacity by now, so the stored bytes stay where they are.
    buffer_.clear();
    buffer_.fixed(to_bytes(offset));
    buffer_.fixed(static_cast<std::uint32_t>(plain.size()));
    buffer_.fixed(static_cast<std::uint32_t>(stored_bytes));
    buffer_.extend(stored_bytes);
    checksum_ = detail::checksum(buffer_.view(), checksum_);
    return buffer_.view();
}

std::optional<std::string_view> ChunkCodec::decode(const ChunkHeader& header,
                                                   std::string_view chunk) {
    SF_ASSERT(chunk.size() == chunk_header_bytes + header.stored_bytes);
    checksum_ = detail::checksum(chunk, checksum_);
    const std::string_view stored = chunk.substr(chunk_header_bytes);
    const std::size_t size = header.extent.size();
    if (stored.size() == size) return stored;
    buffer_.clear();
    if (!zstd_.decompress(stored, {buffer_.extend(size), size})) return std::nullopt;
    return buffer_.view();
}

}  // namespace streamfile::detail
