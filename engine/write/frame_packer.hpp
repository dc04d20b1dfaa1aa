#pragma once

#include "engine/write/appender.hpp"

namespace streamfile::detail {

/// Packs entries, and blocks that are already sealed, into frames of about `Tuning::frame_bytes`,
/// and writes checkpoints as they fall due. The items may be spread over several frames, so they do
/// not land atomically. `flush` writes the last frame.
class FramePacker {
public:
    /// The appender must be idle.
    explicit FramePacker(Appender& appender) : appender_(appender) {}

    [[nodiscard]] Format format() const { return appender_.log().header().format; }
    /// The sequence that follows the key's last block, whether or not that is written yet. A floor
    /// counts only once it is written.
    Result<Sequence> next_sequence(std::string_view key);
    /// The block keeps the time that its age counts from. For a gap, `stored` is empty and
    /// `checksum` is 0.
    Result<void> add_block(std::string_view key, const BlockRef& ref, std::string_view stored,
                           std::uint64_t checksum);
    Result<void> add_entry(std::string name, std::optional<std::string> value);
    Result<void> flush();
    /// Does `flush` if any block is waiting.
    Result<void> flush_blocks() { return blocks_.empty() ? Result<void>{} : flush(); }

private:
    struct Key {
        std::string name;
        Sequence next = 1;

        friend std::string_view name_of(const Key& key) { return key.name; }
    };

    Result<void> count(std::size_t size_bytes);

    Appender& appender_;
    /// The keys of `blocks_`.
    KeyTable<Key> keys_;
    std::vector<FrameBlock> blocks_;
    std::uint32_t contents_ = 0;
    Buffer body_;
    std::vector<std::pair<std::string, std::optional<std::string>>> entries_;
    std::size_t size_bytes_ = 0;
};

}  // namespace streamfile::detail
