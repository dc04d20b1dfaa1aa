#pragma once

#include "engine/log/frame_reader.hpp"
#include "engine/log/log.hpp"

namespace streamfile::detail {

/// Looks for the next frame at the end of a log, for a reader that spins. A look takes one system
/// call, or none through a map. It misses all other changes, such as a compaction, so the reader
/// must also catch up in full now and then.
class TailPoller final : ByteSource {
public:
    TailPoller(std::shared_ptr<Log> log, bool is_mapped)
        : log_(std::move(log)), is_mapped_(is_mapped) {}

    /// Returns true if the log may have grown since the last call. A whole data frame at its end is
    /// entered in the catalog.
    Result<bool> poll(Instant now);
    /// Returns the bytes if they are part of the frame that the last call entered. They are valid
    /// until the next call of either function.
    std::optional<std::string_view> lend(Extent extent) override;

private:
    Result<std::size_t> read(Offset offset, std::span<char> into, ReadFrom from) override;
    Result<FileSize> size() override { return log_->file().size(); }
    Offset skip_zeros(Offset offset) override { return offset; }
    std::unique_ptr<IoQueue> queue() override { return nullptr; }

    /// Maps the stretch that a mapped writer would store the next frame in, if there is one.
    void follow_stretch(Instant now);
    [[nodiscard]] bool holds(Extent extent) const { return stretch_ && extent_.contains(extent); }

    std::shared_ptr<Log> log_;
    bool is_mapped_;
    FrameReader frames_{*this, log_->header().salt};
    /// The end of the log at the last call, and the frame that the call entered.
    Offset end_{};
    Extent entered_;
    /// How much to read at once, which is a little more than the last frame took.
    std::uint64_t ahead_bytes_ = page_bytes;

    /// The stretch that was last tried, and when to try again. `stretch_` is null if it is not
    /// held.
    Extent extent_;
    std::unique_ptr<HeldStretch> stretch_;
    Instant next_try_;
    std::chrono::nanoseconds pause_{};
};

}  // namespace streamfile::detail
