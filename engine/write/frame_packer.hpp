#pragma once

#include "engine/write/appender.hpp"

namespace streamfile::detail {

/// Writes entries, and blocks that are already sealed, in frames of moderate size, with checkpoints
/// as they fall due. What is added may land in several frames, the last of them at `flush`.
class FramePacker {
public:
    /// The appender must be idle.
    explicit FramePacker(Appender& appender) : appender_(appender) {}

    /// `key` must last until `flush`. A gap has no bytes, and 0 for a checksum.
    Result<void> add_block(std::string_view key, const BlockRef& ref, std::string_view stored,
                           std::uint64_t checksum);
    Result<void> add_entry(std::string name, std::optional<std::string> value);
    Result<void> flush();

private:
    Result<void> count(std::size_t size_bytes);

    Appender& appender_;
    std::vector<FrameBlock> blocks_;
    std::uint32_t contents_ = 0;
    Buffer body_;
    std::vector<std::pair<std::string, std::optional<std::string>>> entries_;
    std::size_t size_bytes_ = 0;
};

}  // namespace streamfile::detail
