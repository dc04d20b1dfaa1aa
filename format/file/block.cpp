#include "format/file/block.hpp"

#include "format/bytes/checksum.hpp"
#include "format/errors/assert.hpp"

#include <array>

namespace streamfile::detail {
namespace {

/// The flags of a stored block. `has_lead` says that the block stores its "lead", which is its
/// greatest timestamp minus the timestamp of its first record. A lead of 0 is not stored.
constexpr std::uint8_t has_lead = 1;
constexpr std::uint8_t is_compressed = 2;
constexpr std::size_t max_prefetch_bytes = 1024;
/// Smaller blocks are not compressed, because zstd's own framing would outweigh the saving.
constexpr std::size_t min_compressed_bytes = 64;

/// Computes a block's checksum over its stored bytes, its key, its sequences and its greatest
/// timestamp. So an intact block that is found in another block's place fails the check.
std::uint64_t block_checksum(std::string_view key, const BlockRef& ref, std::string_view prefix,
                             std::string_view body) {
    const std::array numbers{ref.first, ref.count, time_bits(ref.latest)};
    const std::string_view described{reinterpret_cast<const char*>(numbers.data()), sizeof numbers};
    return checksum(body, checksum(prefix, checksum(described, checksum(key))));
}

/// `step` is the record's timestamp minus that of the record before it.
[[gnu::always_inline]] inline void encode_head(const Record& record, std::uint64_t step,
                                               Buffer& out) {
    out.varint(record.payload.size() << record_flags::bits | (step != 0 ? record_flags::time : 0) |
               (record.headers.empty() ? 0 : record_flags::headers) |
               (record.partition_key.empty() ? 0 : record_flags::partition_key) |
               (record.extension.empty() ? 0 : record_flags::extension));
    if (step != 0) out.varint(zigzag(step));
    if (!record.headers.empty()) out.string(HeadersAccess::encoded(record.headers));
    if (!record.partition_key.empty()) out.string(record.partition_key);
    if (!record.extension.empty()) out.string(record.extension);
}

/// The number of bytes that `encode_head` appends for the first record of a block.
std::size_t first_head_bytes(const Record& record) {
    std::size_t size_bytes = varint_size(record.payload.size() << record_flags::bits);
    for (const std::size_t size : {HeadersAccess::encoded(record.headers).size(),
                                   record.partition_key.size(), record.extension.size()}) {
        if (size > 0) size_bytes += varint_size(size) + size;
    }
    return size_bytes;
}

struct StoredBlock {
    std::uint64_t checksum = 0;
    std::uint64_t lead = 0;
    bool is_compressed = false;
    // Set only if the block is not compressed.
    std::string_view heads;
    // Set only if the block is compressed: the sizes before compression.
    std::uint64_t heads_bytes = 0;
    std::uint64_t payloads_bytes = 0;
    /// The payloads or, in a compressed block, the compressed heads and payloads.
    std::string_view body;
};

/// Splits a stored block into its parts. Returns false if it is malformed or fails its checksum.
[[gnu::always_inline]] inline bool split_block(std::string_view key, const BlockRef& ref,
                                               std::string_view stored, StoredBlock& block) {
    Parser parser{stored};
    block.checksum = parser.fixed<std::uint64_t>();
    std::string_view prefix = parser.rest();
    const auto flags = parser.fixed<std::uint8_t>();
    parser.require(flags <= (has_lead | is_compressed) && stored.size() == ref.size_bytes);
    if ((flags & has_lead) != 0) block.lead = parser.varint();
    block.is_compressed = (flags & is_compressed) != 0;
    if (block.is_compressed) {
        block.heads_bytes = parser.number(max_block_bytes);
        block.payloads_bytes = parser.number(max_block_bytes - block.heads_bytes);
    } else {
        block.heads = parser.string();
    }
    if (!parser.ok()) return false;
    block.body = parser.rest();
    prefix.remove_suffix(block.body.size());
    return block.checksum == block_checksum(key, ref, prefix, block.body);
}

}  // namespace

bool Compressor::compress(std::string_view heads, Buffer& payloads) {
    if (heads.size() + payloads.size() < min_compressed_bytes) return false;
    // zstd is given less room for its output than the input takes. So when compressing would not
    // save space, zstd fails, and the block is stored uncompressed.
    const std::size_t room = heads.size() + payloads.size() - max_varint_bytes;
    scratch_.clear();
    char* const out = scratch_.extend(room);
    std::size_t size = 0;
    // Heads and payloads get a zstd frame each. They look nothing alike, and in one zstd frame they
    // would share entropy tables and compress worse.
    const auto fits = [&](std::string_view part) {
        const std::optional<std::size_t> added = zstd_.compress(part, {out + size, room - size});
        size += added.value_or(0);
        return added.has_value();
    };
    const bool smaller = fits(heads) && fits(payloads.view());
    if (smaller) {
        payloads.clear();
        payloads.bytes({out, size});
    }
    if (scratch_.capacity() > 2 * block_target_bytes) scratch_ = {};
    return smaller;
}

void BlockBuilder::reset(std::string_view key, Sequence first) {
    key_ = key;
    ref_ = {};
    ref_.first = first;
    ref_.latest = Timestamp::min();
    checksum_ = 0;
    prefix_.clear();
    heads_.clear();
    body_.clear();
}

void BlockBuilder::reset_as_gap(std::string_view key, Sequence first, std::uint64_t count,
                                Timestamp latest) {
    reset(key, first);
    ref_.count = count;
    ref_.latest = latest;
}

std::size_t BlockBuilder::add(const Record& record, Timestamp timestamp) {
    SF_ASSERT(!is_sealed());
    // No record may be added to a gap. A gap is recognised by having sequences while `heads_` is
    // empty.
    SF_ASSERT(ref_.count == 0 || heads_.size() > 0);
    if (ref_.count++ == 0) first_time_ = previous_time_ = timestamp;
    ref_.latest = std::max(ref_.latest, timestamp);
    const std::uint64_t step = time_bits(timestamp) - time_bits(previous_time_);
    previous_time_ = timestamp;

    const std::size_t before = heads_.size();
    encode_head(record, step, heads_);
    body_.bytes(record.payload);
    // Prefetch the memory for the next payload, which saves the next record a cache miss. That
    // memory may be in another core's cache, because builders are reused and another thread may
    // have copied the previous block out of it.
    body_.prefetch(std::min(record.payload.size(), max_prefetch_bytes));
    return heads_.size() - before + record.payload.size();
}

void BlockBuilder::seal(Compressor* compressor) {
    SF_ASSERT(!is_sealed());
    if (heads_.size() == 0) return;
    const std::size_t payloads_bytes = body_.size();
    const bool compressed = compressor != nullptr && compressor->compress(heads_.view(), body_);
    const std::uint64_t lead = time_bits(ref_.latest) - time_bits(first_time_);
    prefix_.fixed(
        static_cast<std::uint8_t>((lead != 0 ? has_lead : 0) | (compressed ? is_compressed : 0)));
    if (lead != 0) prefix_.varint(lead);
    if (compressed) {
        prefix_.varint(heads_.size());
        prefix_.varint(payloads_bytes);
    } else {
        prefix_.string(heads_.view());
    }
    checksum_ = block_checksum(key_, ref_, prefix_.view(), body_.view());
    ref_.size_bytes = static_cast<std::uint32_t>(sizeof checksum_ + prefix_.size() + body_.size());
}

std::array<std::string_view, 3> BlockBuilder::parts() const {
    SF_ASSERT(is_sealed() || heads_.size() == 0);
    if (ref_.is_gap()) return {};
    return {{{reinterpret_cast<const char*>(&checksum_), sizeof checksum_},
             prefix_.view(),
             body_.view()}};
}

char* BlockBuilder::copy_to(char* out) const {
    for (const std::string_view part : parts()) out = copy_bytes(part, out);
    return out;
}

std::optional<std::uint64_t> check_block(std::string_view key, const BlockRef& ref,
                                         std::string_view stored) {
    StoredBlock block;
    return split_block(key, ref, stored, block) ? std::optional{block.checksum} : std::nullopt;
}

[[gnu::flatten]] std::uint64_t encode_lone_block(const Record& record, BlockRef& ref, Buffer& out) {
    const std::size_t start = out.size();
    out.extend(sizeof(std::uint64_t));
    out.fixed(std::uint8_t{0});
    out.varint(first_head_bytes(record));
    encode_head(record, 0, out);
    const std::uint64_t sum =
        block_checksum(record.key, ref, out.view().substr(start + sizeof sum), record.payload);
    out.bytes(record.payload);
    std::memcpy(out.data() + start, &sum, sizeof sum);
    ref.size_bytes = static_cast<std::uint32_t>(out.size() - start);
    return sum;
}

std::optional<LoneBlock> peek_lone_block(std::string_view prefix) {
    Parser parser{prefix};
    const auto stored_checksum = parser.fixed<std::uint64_t>();
    parser.require(parser.fixed<std::uint8_t>() == 0);
    const std::uint64_t head_bytes = parser.number(max_block_bytes);
    const std::size_t before_head_bytes = prefix.size() - parser.rest().size();
    const std::uint64_t size_bytes =
        before_head_bytes + head_bytes + (parser.varint() >> record_flags::bits);
    if (!parser.ok() || size_bytes > max_block_bytes) return std::nullopt;
    return LoneBlock{stored_checksum, static_cast<std::uint32_t>(size_bytes)};
}

[[gnu::flatten]] bool BlockDecoder::open(std::string_view key, const BlockRef& ref,
                                         std::string_view stored) {
    remaining_ = 0;
    StoredBlock block;
    if (!split_block(key, ref, stored, block)) return false;
    if (block.is_compressed) {
        if (!decompress(block.body, block.heads_bytes + block.payloads_bytes)) return false;
        heads_ = Parser{plain_.view().substr(0, block.heads_bytes)};
        payloads_ = Parser{plain_.view().substr(block.heads_bytes)};
    } else {
        heads_ = Parser{block.heads};
        payloads_ = Parser{block.body};
    }
    is_compressed_ = block.is_compressed;
    key_ = key;
    sequence_ = ref.first;
    remaining_ = ref.count;
    time_bits_ = time_bits(ref.latest) - block.lead;
    return true;
}

[[gnu::noinline]] bool BlockDecoder::decompress(std::string_view compressed,
                                                std::uint64_t size_bytes) {
    if (plain_.capacity() > 2 * block_target_bytes) plain_ = {};
    plain_.clear();
    return zstd_.decompress(compressed, {plain_.extend(size_bytes), size_bytes});
}

}  // namespace streamfile::detail
