#pragma once

#include <streamfile/limits.hpp>
#include <streamfile/record.hpp>

#include "format/bytes/bytes.hpp"
#include "format/headers/headers_access.hpp"

#include <memory>
#include <optional>
#include <string_view>

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

// Blocks: consecutive records of one key, under one checksum. A record's head is all but its
// payload. The heads come first, so that the payloads compress as they would without them.
namespace streamfile::detail {

/// A block holds this much, or one record.
inline constexpr std::size_t block_target_bytes = std::size_t{256} << 10;
/// The largest record, with room for all that may accompany its payload.
inline constexpr std::size_t max_block_bytes = limits::payload_bytes + block_target_bytes;

/// What a frame's header, or the index, says of a block. Enough to read and check it.
struct BlockRef {
    Offset frame{};
    Offset offset{};
    Sequence first = 0;
    std::uint64_t count = 0;
    /// The greatest timestamp in the block.
    Timestamp latest;
    /// 0 for a gap: sequences that were lost to damage.
    std::uint32_t size_bytes = 0;

    [[nodiscard]] Sequence last() const { return first + count - 1; }
    [[nodiscard]] bool is_gap() const { return size_bytes == 0; }
    /// A gap that a repair has accepted. It is no longer damage.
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

/// A zstd context, made on first use.
class Compressor {
public:
    /// Replaces `payloads` with the compressed form of both if that is smaller, and says whether
    /// it was.
    bool compress(std::string_view heads, Buffer& payloads);

private:
    std::shared_ptr<ZSTD_CCtx_s> context_;
    Buffer scratch_;
};

class BlockBuilder {
public:
    /// Starts an empty block.
    void reset(std::string_view key, Sequence first);
    /// Starts a block that stands for lost sequences, and takes no record.
    void reset_as_gap(std::string_view key, Sequence first, std::uint64_t count, Timestamp latest);

    [[nodiscard]] bool has_room_for(const Record& record,
                                    std::size_t target_bytes = block_target_bytes) const {
        return heads_.size() + body_.size() + record.payload.size() + record.partition_key.size() +
                   HeadersAccess::encoded(record.headers).size() + record.extension.size() +
                   3 * max_varint_bytes <=
               target_bytes;
    }
    /// Adds the next record, whose own key and sequence are not looked at. Gives its size.
    std::size_t add(const Record& record);

    /// Compresses, if given a compressor, and takes the checksum. No record may be added after.
    void seal(Compressor* compressor);
    /// Copies the sealed block to `out`, and points past it.
    char* copy_to(char* out) const;

    [[nodiscard]] std::string_view key() const { return key_; }
    /// Without its place in the file, and without its size until sealed.
    [[nodiscard]] const BlockRef& ref() const { return ref_; }
    [[nodiscard]] std::uint64_t sealed_checksum() const { return checksum_; }
    [[nodiscard]] std::size_t capacity_bytes() const {
        return prefix_.capacity() + heads_.capacity() + body_.capacity();
    }

private:
    std::string_view key_;
    BlockRef ref_;
    Timestamp first_time_;
    Timestamp previous_time_;
    std::uint64_t checksum_ = 0;
    Buffer prefix_;
    Buffer heads_;
    /// The payloads, and once sealed all that follows the prefix.
    Buffer body_;
};

/// The block's checksum, if `stored` is the very block that `key` and `ref` describe.
std::optional<std::uint64_t> check_block(std::string_view key, const BlockRef& ref,
                                         std::string_view stored);

/// Hands out the records of one block after another, as views.
class BlockDecoder {
public:
    /// Checks the block and gets ready to decode it. False if it is damaged. `key` and `stored`
    /// must outlive the records.
    [[nodiscard]] bool open(std::string_view key, const BlockRef& ref, std::string_view stored);
    void close() { remaining_ = 0; }

    [[nodiscard]] std::uint64_t remaining() const { return remaining_; }

    /// A short cut for most records: those with a payload and a time alone, and not the last of
    /// their block. For any other it takes nothing, and gives false.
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

    /// Decodes one of the remaining records. False if it is malformed.
    [[nodiscard]] bool next(Record& record) {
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
    std::shared_ptr<ZSTD_DCtx_s> context_;
    Buffer plain_;
};

}  // namespace streamfile::detail
