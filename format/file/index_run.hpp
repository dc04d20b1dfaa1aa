#pragma once

#include "format/bytes/bytes.hpp"
#include "format/file/block.hpp"

#include <optional>
#include <span>
#include <vector>

// A key's index on disk: a forest of runs, each listing some blocks and linking to older runs.
namespace streamfile::detail {

/// Keeps a run, and so each step of a seek, to a few kilobytes.
inline constexpr std::size_t max_run_blocks = 512;
inline constexpr std::size_t max_links = 64;

/// Leads to a run, and sums up the tree of which that run is the root.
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
    /// Consecutive blocks that follow those.
    std::vector<BlockRef> blocks;
};

void encode_links(std::span<const IndexLink> links, Buffer& out);
/// Accepts only links that end at or before `bound`, so that links cannot form a loop.
std::vector<IndexLink> decode_links(Parser& parser, Offset bound);

/// Links as they are stored, which takes half the memory. A file has some for each of its keys.
class PackedLinks {
public:
    PackedLinks() = default;
    /// They must be such as `decode_links` accepts.
    explicit PackedLinks(std::span<const IndexLink> links);

    [[nodiscard]] std::vector<IndexLink> unpack() const;
    /// As `encode_links` gives them.
    [[nodiscard]] std::string_view encoded() const;
    bool operator==(const PackedLinks& other) const { return encoded() == other.encoded(); }

private:
    /// Led by their size, as two bytes.
    std::unique_ptr<char[]> bytes_;
};

/// Adds a run of 1 to `max_run_blocks` blocks to a key's forest, and appends it to `out`, whose
/// start will lie at `base`. As in counting in binary, the nth run takes one root as a child for
/// each trailing zero of n, which keeps the roots, and the depth, logarithmic.
void append_run(std::string_view key, std::span<const BlockRef> blocks, std::uint64_t& run_count,
                std::vector<IndexLink>& roots, Offset base, Buffer& out);

/// Nothing, unless `bytes` are the very run that `link` describes.
std::optional<IndexRun> decode_run(std::string_view key, const IndexLink& link,
                                   std::string_view bytes);

}  // namespace streamfile::detail
