#pragma once

#include "engine/catalog/catalog.hpp"
#include "engine/log/frame_reader.hpp"
#include "engine/log/verdict.hpp"

namespace streamfile::detail {

/// Keeps a catalog in step with a file: opening, recovery and following are all this one replay.
/// It never writes. After an error the catalog is still a prefix of the file. Not thread-safe.
class Replay {
public:
    Replay(File& file, std::uint64_t salt) : file_(file), reader_(file, salt) {}

    /// Applies all whole frames that follow the catalog's end.
    Result<void> advance();
    /// The same for one who lacks the write lock, so that frames may be freed or moved meanwhile.
    Result<void> follow();
    /// As `advance`, and then searches the rest of the file for frames that show a bad one to have
    /// been synced. Gives the size of what follows the last whole frame.
    Result<std::uint64_t> advance_thoroughly();
    /// The same for one who lacks the write lock. Gives 0 where those bytes may be a write that is
    /// still under way.
    Result<std::uint64_t> find_torn_tail();
    /// Whether the last `advance` ended at bytes other than zeros.
    Result<bool> ends_at_debris();
    /// Where the first frame from the mark to `end` starts that the device does not hold whole.
    Result<std::optional<Offset>> find_frame_missing_on_device(Offset end);

    /// Takes in what the holder of the write lock has written itself.
    void apply(const Frame& frame);
    void set_slot(const Slot& slot);
    void suppose(const Entry& entry) { catalog_.store_entry(entry); }

    [[nodiscard]] const Catalog& catalog() const { return catalog_; }
    [[nodiscard]] const Slot& slot() const { return slots_[0]; }
    /// How far the frames of the catalog are known to be synced.
    [[nodiscard]] Offset mark() const { return confirmed_; }
    /// How often frames that were applied have gone from the file, whether cut or freed.
    [[nodiscard]] std::uint64_t rebuilds() const { return rebuilds_; }
    /// How often they are known to have been cut.
    [[nodiscard]] std::uint64_t rewinds() const { return rewinds_; }
    /// The last time, nothing before here did.
    [[nodiscard]] Offset rewound_to() const { return rewound_to_; }

private:
    struct Vanished {
        Offset frame{};
        Offset known_synced{};
    };

    /// Then the catalog stays as it is.
    [[nodiscard]] bool is_replaced() const { return slot().replacement == Replacement::done; }
    Result<std::array<std::optional<Slot>, 2>> peek_slots();
    Result<void> read_slots();
    Result<bool> last_frame_stands();
    Result<void> replay_frames();
    Result<Verdict> examine(bool was_reread);
    Result<void> pass_damage();
    Result<bool> load_newer_checkpoint();
    Result<bool> load_checkpoint(Offset last);

    File& file_;
    FrameReader reader_;
    Catalog catalog_;
    /// Newest first. One that is not sound counts as that of a new file.
    std::array<Slot, 2> slots_;
    /// How far the file says that it was synced.
    Offset mark_ = first_frame_offset;
    /// The mark when the catalog's frames were last seen to stand. A later one may be for frames
    /// that another writer has put in their place.
    Offset confirmed_ = first_frame_offset;
    /// The last frame that was applied, or 0.
    Offset last_frame_{};
    std::uint64_t last_checksum_ = 0;
    /// Checkpoints up to here were tried and could not be loaded.
    Offset unloadable_{};
    /// False if memory ran out in the middle of a frame.
    bool is_intact_ = true;
    /// An applied frame that is gone, until it is known whether it was cut or freed.
    std::optional<Vanished> vanished_;
    std::uint64_t rebuilds_ = 0;
    std::uint64_t rewinds_ = 0;
    Offset rewound_to_{};
};

}  // namespace streamfile::detail
