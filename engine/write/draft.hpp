#pragma once

#include <streamfile/error.hpp>

#include "engine/catalog/key_table.hpp"
#include "engine/write/reserve.hpp"
#include "format/file/block.hpp"

#include <map>
#include <memory>
#include <span>

namespace streamfile::detail {

/// The result of the commits in one draft, which their tickets share. `WriteQueue::mutex` guards it
/// until `is_finished()`, and after that it does not change.
struct FrameStatus {
    /// The number of the draft. A writer numbers its drafts in order, from 1.
    std::uint64_t number = 0;
    /// Where the frame ends, and in which log, once it is written.
    std::optional<Offset> end;
    std::shared_ptr<Log> log;
    std::optional<Error> error;

    [[nodiscard]] bool is_finished() const { return end || error; }
};

/// Commits that are appended, and will be written as one frame. Drafts are reused.
class Draft {
public:
    struct Key {
        std::string name;
        Sequence next = 1;
        /// The size limit for the key's blocks. Only a block with a single record may exceed it.
        std::size_t block_bytes = block_target_bytes;
        /// The block that takes the key's next record, if it has room.
        BlockBuilder* block = nullptr;
        /// How many sequences must be skipped before the key's next record, because damage may have
        /// taken records that had them.
        std::uint64_t doubted = 0;
        /// Whether that damage was before a repair, and so no longer counts as damage.
        bool is_doubt_written_off = false;
        bool is_in_use = false;

        friend std::string_view name_of(const Key& key) { return key.name; }
    };

    void reset(std::uint64_t number);

    [[nodiscard]] Key* find(std::string_view key) { return keys_.find(key); }
    /// Adds a key. Until it gets a record, the frame does not mention it.
    Key& add_key(Key key) { return keys_.add(std::move(key)); }
    /// Skips the key's doubted sequences, by adding a gap.
    void add_gap(Key& key, Timestamp now);
    Sequence add_record(Key& key, const PendingRecord& pending, Timestamp now);
    /// A value that has a lifetime counts it from `time`.
    void add_entry(const Entry& entry);
    /// The draft's last change to an entry, if it has any.
    [[nodiscard]] std::optional<Entry> find_entry(std::string_view name) const;
    /// Whether the draft changes an entry whose name starts with `prefix`.
    [[nodiscard]] bool has_entry_under(std::string_view prefix) const;

    /// Finishes the blocks, by compressing them if there is a `compressor` and computing their
    /// checksums. Then lists the blocks and the entries in `frame`. From then on nothing may be
    /// added, but other threads may still look up keys and entries.
    void describe(Frame& frame, Compressor* compressor);
    [[nodiscard]] std::span<const std::unique_ptr<BlockBuilder>> blocks() const {
        return std::span{blocks_}.first(block_count_);
    }

    /// Roughly how much memory the draft takes.
    [[nodiscard]] std::size_t size_bytes() const { return size_bytes_; }

    std::shared_ptr<FrameStatus> status;
    /// Where the frame will end. Set before its first byte is written.
    std::optional<Offset> end;
    /// When the last of the commits was added.
    Timestamp time;
    /// Whether one of the commits asked for `Durability::durable`.
    bool is_durable = false;
    /// Whether one of the commits came through `submit`, in which case there may be no thread
    /// waiting to write this draft.
    bool is_submitted = false;
    /// Among the purposes of the draft's commits, the one that a full disk refuses first.
    Purpose purpose = Purpose::metadata;

private:
    BlockBuilder& add_block();

    KeyTable<Key> keys_;
    /// The first `block_count_` of these are in use, and the rest are kept for reuse.
    std::vector<std::unique_ptr<BlockBuilder>> blocks_;
    std::size_t block_count_ = 0;
    std::map<std::string, std::optional<std::string>, std::less<>> entries_;
    std::size_t size_bytes_ = 0;
};

}  // namespace streamfile::detail
