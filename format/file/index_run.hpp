#pragma once

#include "format/bytes/bytes.hpp"
#include "format/file/block.hpp"

#include <optional>
#include <span>
#include <vector>

// A key's index on disk is a forest. Each node is a "run", which lists some consecutive blocks and
// links to older runs, its children.
namespace streamfile::detail {

/// The most blocks in one run. Each step of a seek reads a whole run, and this limit keeps that to
/// a few kilobytes.
inline constexpr std::size_t max_run_blocks = 512;
inline constexpr std::size_t max_links = 64;

/// Says where a run is stored, and summarises the tree whose root it is.
struct IndexLink {
    Offset offset{};
    /// The tree's last sequence.
    Sequence last = 0;
    /// The greatest timestamp in the tree.
    Timestamp latest;
    std::uint32_t size_bytes = 0;

    [[nodiscard]] Extent extent() const { return {offset, offset + size_bytes}; }
    bool operator==(const IndexLink&) const = default;
};

struct IndexRun {
    /// Trees of earlier sequences, oldest first.
    std::vector<IndexLink> children;
    /// Consecutive blocks, whose sequences follow those of the children.
    std::vector<BlockRef> blocks;
};

void encode_links(std::span<const IndexLink> links, Buffer& out);
/// Decodes a list of links. A link to a run that ends after `bound` is a parse error, so links can
/// only point backwards and cannot form a loop.
std::vector<IndexLink> decode_links(Parser& parser, Offset bound);

/// Appends a list of one or more consecutive blocks of a key.
void encode_block_list(std::span<const BlockRef> blocks, Buffer& out);
/// Decodes a list of 1 to `max_count` blocks. It is a parse error unless they all end by `bound`,
/// and their sequences follow those under the links `earlier`.
std::vector<BlockRef> decode_block_list(Parser& parser, std::span<const IndexLink> earlier,
                                        std::size_t max_count, Offset bound);

/// A list of links, kept in its encoded form. That takes half the memory, which matters because the
/// catalog of a format 1 file holds one list for each key.
class PackedLinks {
public:
    PackedLinks() = default;
    /// `links` must be a list that `decode_links` would accept.
    explicit PackedLinks(std::span<const IndexLink> links);
    PackedLinks(const PackedLinks& other);
    PackedLinks(PackedLinks&&) = default;
    PackedLinks& operator=(PackedLinks other) noexcept {
        bytes_ = std::move(other.bytes_);
        return *this;
    }

    [[nodiscard]] std::vector<IndexLink> unpack() const;
    /// Returns the links in the encoded form that they have in the file.
    [[nodiscard]] std::string_view encoded() const;
    bool operator==(const PackedLinks& other) const { return encoded() == other.encoded(); }

private:
    void store(std::string_view encoded);

    /// The size of the encoded links in two bytes, and then the encoded links.
    std::unique_ptr<char[]> bytes_;
};

/// Appends a run of 1 to `max_run_blocks` blocks to `out`, and updates the key's `run_count` and
/// `roots`. `base` is the file offset at which `out` will be written.
///
/// The key's nth run takes the newest roots as its children, one for each trailing zero bit of n,
/// like a carry in binary counting. That keeps both the number of roots and the depth logarithmic.
void append_run(std::string_view key, std::span<const BlockRef> blocks, std::uint64_t& run_count,
                std::vector<IndexLink>& roots, Offset base, Buffer& out);

/// Decodes a run. Returns nothing unless `bytes` are intact and are the run that `link` describes.
std::optional<IndexRun> decode_run(std::string_view key, const IndexLink& link,
                                   std::string_view bytes);

}  // namespace streamfile::detail
