#include "format/file/index_run.hpp"

#include "format/bytes/checksum.hpp"
#include "format/errors/assert.hpp"

namespace streamfile::detail {
namespace {

constexpr std::size_t max_run_bytes = std::size_t{64} << 10;

std::uint64_t run_checksum(std::string_view key, Offset offset, std::string_view fields) {
    return checksum(fields, checksum(key, to_bytes(offset)));
}

}  // namespace

void encode_links(std::span<const IndexLink> links, Buffer& out) {
    out.varint(links.size());
    for (IndexLink previous; const IndexLink& link : links) {
        out.varint(to_bytes(link.offset));
        out.varint(link.size_bytes);
        out.varint(link.last);
        out.varint(zigzag(time_bits(link.latest) - time_bits(previous.latest)));
        previous = link;
    }
}

std::vector<IndexLink> decode_links(Parser& parser, Offset bound) {
    std::vector<IndexLink> links(parser.number(max_links));
    for (IndexLink previous; IndexLink & link : links) {
        link.offset = Offset{parser.number()};
        link.size_bytes = static_cast<std::uint32_t>(parser.number(max_run_bytes));
        link.last = parser.number();
        link.latest = time_from_bits(time_bits(previous.latest) + unzigzag(parser.varint()));
        parser.require(link.extent().end <= bound && link.last > previous.last);
        previous = link;
    }
    return links;
}

void encode_block_list(std::span<const BlockRef> blocks, Buffer& out) {
    out.varint(blocks.front().first);
    out.varint(blocks.size());
    for (BlockRef previous; const BlockRef& block : blocks) {
        out.varint(block.frame - previous.frame);
        out.varint(block.offset - block.frame);
        out.varint(block.size_bytes);
        // No block is empty, so a count of 0 is free to announce the field that few blocks need.
        if (block.ahead_ns != 0) {
            out.varint(0);
            out.varint(block.ahead_ns);
        }
        out.varint(block.count);
        out.varint(zigzag(time_bits(block.latest) - time_bits(previous.latest)));
        previous = block;
    }
}

std::vector<BlockRef> decode_block_list(Parser& parser, std::span<const IndexLink> earlier,
                                        std::size_t max_count, Offset bound) {
    Sequence next = parser.number();
    parser.require(next > 0 && (earlier.empty() || earlier.back().last + 1 == next));
    std::vector<BlockRef> blocks(parser.number(max_count));
    parser.require(!blocks.empty());
    for (BlockRef previous; BlockRef & block : blocks) {
        block.frame = previous.frame + parser.number();
        block.offset = block.frame + parser.number();
        block.size_bytes = static_cast<std::uint32_t>(parser.number(max_block_bytes));
        block.first = next;
        block.count = parser.number(max_number - next);
        if (block.count == 0) {
            block.ahead_ns = parser.varint();
            block.count = parser.number(max_number - next);
        }
        block.latest = time_from_bits(time_bits(previous.latest) + unzigzag(parser.varint()));
        parser.require(block.count > 0 && block.extent().end <= bound);
        next += block.count;
        previous = block;
    }
    return blocks;
}

PackedLinks::PackedLinks(std::span<const IndexLink> links) {
    Buffer encoded;
    encode_links(links, encoded);
    store(encoded.view());
}

PackedLinks::PackedLinks(const PackedLinks& other) {
    if (other.bytes_) store(other.encoded());
}

void PackedLinks::store(std::string_view encoded) {
    SF_ASSERT(encoded.size() <= UINT16_MAX);
    const auto size = static_cast<std::uint16_t>(encoded.size());
    bytes_ = std::make_unique_for_overwrite<char[]>(sizeof size + size);
    std::memcpy(bytes_.get(), &size, sizeof size);
    std::memcpy(bytes_.get() + sizeof size, encoded.data(), size);
}

std::string_view PackedLinks::encoded() const {
    if (!bytes_) return {"\0", 1};
    std::uint16_t size = 0;
    std::memcpy(&size, bytes_.get(), sizeof size);
    return {bytes_.get() + sizeof size, size};
}

std::vector<IndexLink> PackedLinks::unpack() const {
    Parser parser{encoded()};
    return decode_links(parser, Offset{max_number});
}

void append_run(std::string_view key, std::span<const BlockRef> blocks, std::uint64_t& run_count,
                std::vector<IndexLink>& roots, Offset base, Buffer& out) {
    SF_ASSERT(!blocks.empty() && blocks.size() <= max_run_blocks);
    const auto adopted = static_cast<std::size_t>(std::countr_zero(++run_count));
    const auto children = std::span{roots}.last(std::min(adopted, roots.size()));
    const std::size_t start = out.size();
    IndexLink link{base + start, blocks.back().last(), Timestamp::min()};
    for (const IndexLink& child : children) link.latest = std::max(link.latest, child.latest);
    for (const BlockRef& block : blocks) link.latest = std::max(link.latest, block.latest);

    encode_links(children, out);
    encode_block_list(blocks, out);
    out.fixed(run_checksum(key, link.offset, out.view().substr(start)));
    link.size_bytes = static_cast<std::uint32_t>(out.size() - start);

    roots.resize(roots.size() - children.size());
    roots.push_back(link);
}

std::optional<IndexRun> decode_run(std::string_view key, const IndexLink& link,
                                   std::string_view bytes) {
    Parser sealed{bytes};
    const std::string_view fields = sealed.bytes(link.size_bytes - sizeof(std::uint64_t));
    if (sealed.fixed<std::uint64_t>() != run_checksum(key, link.offset, fields) || !sealed.done()) {
        return std::nullopt;
    }
    Parser parser{fields};
    IndexRun run;
    run.children = decode_links(parser, link.offset);
    run.blocks = decode_block_list(parser, run.children, max_run_blocks, link.offset);
    if (!parser.done() || run.blocks.back().last() != link.last) return std::nullopt;
    return run;
}

}  // namespace streamfile::detail
