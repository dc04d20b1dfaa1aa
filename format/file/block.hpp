#pragma once

#include <streamfile/limits.hpp>
#include <streamfile/record.hpp>

#include "format/bytes/bytes.hpp"
#include "format/bytes/zstd.hpp"
#include "format/errors/assert.hpp"
#include "format/headers/headers_access.hpp"

#include <array>
#include <memory>
#include <optional>
#include <string_view>

// A block holds consecutive records of one key, under one checksum. A record's "head" is everything
// but its payload. All heads are stored before all payloads, because payloads compress better with
// no heads between them.
namespace streamfile::detail {

/// The most bytes that a block holds, unless it is a single record that is larger.
inline constexpr std::size_t block_target_bytes = std::size_t{256} << 10;
/// The size limit of any block: the largest payload, plus room for the rest of its record.
inline constexpr std::size_t max_block_bytes = limits::payload_bytes + block_target_bytes;

/// Says where a block lies and which sequences it holds. Frame headers and the index store these.
/// With the key, this is enough to read the block and check it.
struct BlockRef {
    /// The offset of the frame that holds the block.
    Offset frame{};
    Offset offset{};
    Sequence first = 0;
    std::uint64_t count = 0;
    /// The greatest timestamp in the block.
    Timestamp latest;
    /// The stored size. It is 0 for a gap, which stands for sequences that were lost to damage.
    std::uint32_t size_bytes = 0;
    /// By how many nanoseconds `latest` is after the block's commit, if it is. Format 1 does not
    /// store this.
    std::uint64_t ahead_ns = 0;

    /// The time from which the block's age counts. A record is no younger than its commit, whatever
    /// its timestamp says.
    [[nodiscard]] Timestamp aged_from() const {
        return time_from_bits(time_bits(latest) - ahead_ns);
    }
    /// Makes the block's age count from `time`, unless it counts from an earlier one.
    void age_from(Timestamp time) {
        if (time < aged_from()) ahead_ns = time_bits(latest) - time_bits(time);
    }
    [[nodiscard]] Sequence last() const { return first + count - 1; }
    [[nodiscard]] bool is_gap() const { return size_bytes == 0; }
    /// Whether this is a gap whose loss a repair has accepted, so that it no longer counts as
    /// damage.
    [[nodiscard]] bool is_written_off() const { return is_gap() && latest == Timestamp::min(); }
    [[nodiscard]] Extent extent() const { return {offset, offset + size_bytes}; }
    bool operator==(const BlockRef&) const = default;
};

/// The low bits of a record's first varint say which optional parts follow.
namespace record_flags {
inline constexpr std::uint64_t time = 1;
inline constexpr std::uint64_t headers = 2;
inline constexpr std::uint64_t partition_key = 4;
inline constexpr std::uint64_t extension = 8;
inline constexpr std::uint64_t strings = headers | partition_key | extension;
inline constexpr unsigned bits = 4;
}  // namespace record_flags

/// Compresses blocks. It creates its zstd context on first use, and then reuses it.
class Compressor {
public:
    /// Compresses `heads` and `payloads`. If the result is smaller, replaces `payloads` with it and
    /// returns true. Otherwise leaves `payloads` unchanged.
    bool compress(std::string_view heads, Buffer& payloads);

private:
    Zstd zstd_;
    Buffer scratch_;
};

/// Encodes one block at a time: call `reset`, `add` for each record, `seal`, and then `copy_to`.
class BlockBuilder {
public:
    /// Starts an empty block whose first record has the sequence `first`. The builder keeps a view
    /// of `key`, and does not copy it.
    void reset(std::string_view key, Sequence first);
    /// Starts a gap, which stands for `count` lost sequences. No record may be added to it.
    void reset_as_gap(std::string_view key, Sequence first, std::uint64_t count, Timestamp latest);

    [[nodiscard]] bool has_room_for(const Record& record,
                                    std::size_t target_bytes = block_target_bytes) const {
        return heads_.size() + body_.size() + record.payload.size() + record.partition_key.size() +
                   HeadersAccess::encoded(record.headers).size() + record.extension.size() +
                   3 * max_varint_bytes <=
               target_bytes;
    }
    /// Adds the next record, ignoring its `key` and `sequence`. Returns its encoded size.
    std::size_t add(const Record& record) { return add(record, record.timestamp); }
    /// Does `add`, with `timestamp` in place of the record's own.
    std::size_t add(const Record& record, Timestamp timestamp);

    /// Finishes the block: compresses it unless `compressor` is null, and computes its checksum. No
    /// record may be added afterwards.
    void seal(Compressor* compressor);
    /// The bytes of the sealed block, in order. A gap has none.
    [[nodiscard]] std::array<std::string_view, 3> parts() const;
    /// Copies the sealed block to `out`, and returns the end of the copy.
    char* copy_to(char* out) const;

    [[nodiscard]] std::string_view key() const { return key_; }
    /// Describes the block. `frame` and `offset` are never set, and `size_bytes` is set by `seal`.
    [[nodiscard]] const BlockRef& ref() const { return ref_; }
    [[nodiscard]] std::uint64_t sealed_checksum() const { return checksum_; }
    [[nodiscard]] std::size_t capacity_bytes() const {
        return prefix_.capacity() + heads_.capacity() + body_.capacity();
    }

private:
    /// Whether `seal` has run. It stays false for a gap, which has nothing to seal.
    [[nodiscard]] bool is_sealed() const { return prefix_.size() > 0; }

    std::string_view key_;
    BlockRef ref_;
    Timestamp first_time_;
    Timestamp previous_time_;
    std::uint64_t checksum_ = 0;
    /// The bytes that a stored block has between its checksum and `body_`. `seal` fills this.
    Buffer prefix_;
    Buffer heads_;
    /// The payloads. If `seal` compresses the block, this becomes the compressed heads and
    /// payloads.
    Buffer body_;
};

/// Returns the block's checksum if `stored` is intact and is the block that `key` and `ref`
/// describe. Otherwise returns nothing.
std::optional<std::uint64_t> check_block(std::string_view key, const BlockRef& ref,
                                         std::string_view stored);

/// Appends the block that a `BlockBuilder` makes of one record, without compression. `ref` has the
/// record's sequence and timestamp, and gets the block's size. Returns the block's checksum.
std::uint64_t encode_lone_block(const Record& record, BlockRef& ref, Buffer& out);

/// What the start of a block says, if the block is one record and is not compressed.
struct LoneBlock {
    std::uint64_t checksum = 0;
    std::uint32_t size_bytes = 0;
};
/// `peek_lone_block` needs at most this many bytes.
inline constexpr std::size_t lone_block_prefix_bytes = 9 + 2 * max_varint_bytes;
/// Returns nothing if `prefix` cannot start such a block. It does not check the checksum.
std::optional<LoneBlock> peek_lone_block(std::string_view prefix);

/// Decodes the records of a block. The records hold views, which are valid until the next `open`.
class BlockDecoder {
public:
    /// Checks a block and prepares to decode it. Returns false if it is damaged. `key` and `stored`
    /// must outlive the records.
    [[nodiscard]] bool open(std::string_view key, const BlockRef& ref, std::string_view stored);
    void close() { remaining_ = 0; }

    [[nodiscard]] std::uint64_t remaining() const { return remaining_; }
    /// Whether the block that was last opened is stored compressed.
    [[nodiscard]] bool is_compressed() const { return is_compressed_; }

    /// The fast path of `next`, for a record that has only a payload and a timestamp and is not the
    /// last of its block. For any other record it consumes nothing and returns false. It does not
    /// set `headers`, `partition_key` or `extension`.
    [[nodiscard]] bool next_if_plain(Record& record) {
        if (remaining_ < 2) return false;
        Parser heads = heads_;
        Parser payloads = payloads_;
        const std::uint64_t head = heads.varint();
        if ((head & record_flags::strings) != 0) return false;
        const std::uint64_t step = (head & record_flags::time) != 0 ? heads.varint() : 0;
        record.payload = payloads.bytes(head >> record_flags::bits);
        if (!heads.ok() || !payloads.ok()) return false;
        heads_ = heads;
        payloads_ = payloads;
        --remaining_;
        record.key = key_;
        record.sequence = sequence_++;
        record.timestamp = time_from_bits(time_bits_ += unzigzag(step));
        return true;
    }

    /// Decodes the next record, and returns false if it is malformed. `remaining()` must not be 0.
    [[nodiscard]] bool next(Record& record) {
        SF_ASSERT(remaining_ > 0);
        const std::uint64_t head = heads_.varint();
        if ((head & record_flags::time) != 0) time_bits_ += unzigzag(heads_.varint());
        record.key = key_;
        record.sequence = sequence_++;
        record.timestamp = time_from_bits(time_bits_);
        record.headers =
            (head & record_flags::headers) != 0 ? HeadersAccess::parse(heads_) : HeadersView{};
        record.partition_key =
            (head & record_flags::partition_key) != 0 ? heads_.string() : std::string_view{};
        record.extension =
            (head & record_flags::extension) != 0 ? heads_.string() : std::string_view{};
        record.payload = payloads_.bytes(head >> record_flags::bits);
        return --remaining_ == 0 ? heads_.done() && payloads_.done()
                                 : heads_.ok() && payloads_.ok();
    }

private:
    bool decompress(std::string_view compressed, std::uint64_t size_bytes);

    std::string_view key_;
    Parser heads_;
    Parser payloads_;
    Sequence sequence_ = 0;
    std::uint64_t remaining_ = 0;
    std::uint64_t time_bits_ = 0;
    bool is_compressed_ = false;
    Zstd zstd_;
    Buffer plain_;
};

}  // namespace streamfile::detail
