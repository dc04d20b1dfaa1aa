#include "format/block.hpp"

#include "format/checksum.hpp"

#include <zstd.h>
#include <array>
#include <new>

namespace streamfile::detail {
namespace {

constexpr std::uint8_t has_lead = 1;
constexpr std::uint8_t is_compressed = 2;
constexpr int zstd_level = 1;
/// Below this, zstd's own framing eats all that it could save.
constexpr std::size_t min_compressed_bytes = 64;

/// Ties a block to its description, so that no other block passes in its place.
std::uint64_t block_checksum(std::string_view key, const BlockRef& ref, std::string_view prefix,
                             std::string_view body) {
    const std::array numbers{ref.first, ref.count, time_bits(ref.latest)};
    const std::string_view described{reinterpret_cast<const char*>(numbers.data()), sizeof numbers};
    return checksum(body, checksum(prefix, checksum(described, checksum(key))));
}

struct StoredBlock {
    std::uint64_t checksum = 0;
    std::uint64_t lead = 0;
    std::optional<std::uint64_t> plain_bytes;
    std::string_view body;
};

std::optional<StoredBlock> split_block(std::string_view key, const BlockRef& ref,
                                       std::string_view stored) {
    Parser parser{stored};
    StoredBlock block;
    block.checksum = parser.fixed<std::uint64_t>();
    std::string_view prefix = parser.rest();
    const auto flags = parser.fixed<std::uint8_t>();
    parser.require(flags <= (has_lead | is_compressed) && stored.size() == ref.size_bytes);
    if ((flags & has_lead) != 0) block.lead = parser.varint();
    if ((flags & is_compressed) != 0) block.plain_bytes = parser.number(max_block_bytes);
    if (!parser.ok()) return std::nullopt;
    block.body = parser.rest();
    prefix.remove_suffix(block.body.size());
    if (block.checksum != block_checksum(key, ref, prefix, block.body)) return std::nullopt;
    return block;
}

}  // namespace

bool Compressor::compress(Buffer& bytes) {
    if (bytes.size() < min_compressed_bytes) return false;
    if (!context_) context_.reset(ZSTD_createCCtx(), ZSTD_freeCCtx);
    if (!context_) throw std::bad_alloc{};
    // With less room than the input takes, zstd fails exactly when it would not pay.
    const std::size_t room = bytes.size() - max_varint_bytes;
    scratch_.clear();
    const std::size_t size = ZSTD_compressCCtx(context_.get(), scratch_.extend(room), room,
                                               bytes.data(), bytes.size(), zstd_level);
    const bool smaller = ZSTD_isError(size) == 0;
    if (smaller) {
        bytes.clear();
        bytes.bytes(scratch_.view().substr(0, size));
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
    records_.clear();
}

void BlockBuilder::reset_as_gap(std::string_view key, Sequence first, std::uint64_t count,
                                Timestamp latest) {
    reset(key, first);
    ref_.count = count;
    ref_.latest = latest;
}

std::size_t BlockBuilder::add(const Record& record) {
    if (ref_.count++ == 0) first_time_ = previous_time_ = record.timestamp;
    ref_.latest = std::max(ref_.latest, record.timestamp);
    const std::uint64_t step = time_bits(record.timestamp) - time_bits(previous_time_);
    previous_time_ = record.timestamp;

    const std::size_t before = records_.size();
    records_.varint(record.payload.size() << record_flags::bits |
                    (step != 0 ? record_flags::time : 0) |
                    (record.headers.empty() ? 0 : record_flags::headers) |
                    (record.partition_key.empty() ? 0 : record_flags::partition_key) |
                    (record.extension.empty() ? 0 : record_flags::extension));
    if (step != 0) records_.varint(zigzag(step));
    if (!record.headers.empty()) records_.string(HeadersAccess::encoded(record.headers));
    if (!record.partition_key.empty()) records_.string(record.partition_key);
    if (!record.extension.empty()) records_.string(record.extension);
    records_.bytes(record.payload);
    return records_.size() - before;
}

void BlockBuilder::seal(Compressor* compressor) {
    if (records_.size() == 0) return;
    const std::size_t plain_bytes = records_.size();
    const bool compressed = compressor != nullptr && compressor->compress(records_);
    const std::uint64_t lead = time_bits(ref_.latest) - time_bits(first_time_);
    prefix_.fixed(
        static_cast<std::uint8_t>((lead != 0 ? has_lead : 0) | (compressed ? is_compressed : 0)));
    if (lead != 0) prefix_.varint(lead);
    if (compressed) prefix_.varint(plain_bytes);
    checksum_ = block_checksum(key_, ref_, prefix_.view(), records_.view());
    ref_.size_bytes =
        static_cast<std::uint32_t>(sizeof checksum_ + prefix_.size() + records_.size());
}

char* BlockBuilder::copy_to(char* out) const {
    if (ref_.is_gap()) return out;
    std::memcpy(out, &checksum_, sizeof checksum_);
    out = std::ranges::copy(prefix_.view(), out + sizeof checksum_).out;
    return std::ranges::copy(records_.view(), out).out;
}

std::optional<std::uint64_t> check_block(std::string_view key, const BlockRef& ref,
                                         std::string_view stored) {
    const auto block = split_block(key, ref, stored);
    return block ? std::optional{block->checksum} : std::nullopt;
}

bool BlockDecoder::open(std::string_view key, const BlockRef& ref, std::string_view stored) {
    remaining_ = 0;
    const auto block = split_block(key, ref, stored);
    if (!block || (block->plain_bytes && !decompress(block->body, *block->plain_bytes))) {
        return false;
    }
    key_ = key;
    records_ = Parser{block->plain_bytes ? plain_.view() : block->body};
    sequence_ = ref.first;
    remaining_ = ref.count;
    time_bits_ = time_bits(ref.latest) - block->lead;
    return true;
}

bool BlockDecoder::decompress(std::string_view compressed, std::uint64_t size_bytes) {
    if (!context_) context_.reset(ZSTD_createDCtx(), ZSTD_freeDCtx);
    if (!context_) throw std::bad_alloc{};
    if (plain_.capacity() > 2 * block_target_bytes) plain_ = {};
    plain_.clear();
    return ZSTD_decompressDCtx(context_.get(), plain_.extend(size_bytes), size_bytes,
                               compressed.data(), compressed.size()) == size_bytes;
}

}  // namespace streamfile::detail
