#pragma once

#include "engine/catalog/row_cache.hpp"
#include "engine/log/frame_reader.hpp"
#include "engine/log/log_view.hpp"
#include "engine/log/verdict.hpp"
#include "engine/share/shared_page.hpp"

#include <array>
#include <optional>

namespace streamfile::detail {

/// Reads a file's frames into the catalog of a `LogView`. Opening a file, recovering from a crash
/// and following other writers are all this one procedure. It never writes to the file, and after
/// an error the catalog still describes a prefix of the file. Only one thread may use it at a time.
///
/// Other threads see each frame as it is applied. After a function that reads frames, the caller
/// must call `LogView::show`, even after an error, since the function may have hidden the view.
class Recovery {
public:
    Recovery(File& file, std::uint64_t salt, LogView& view)
        : file_(file), reader_(file, salt), view_(view) {}

    /// Names a checkpoint to which recovery may skip, although it need not be synced. A writer that
    /// lived at the same time as this process must have seen all frames before it whole.
    void suggest(std::optional<FrameId> checkpoint) { suggested_ = checkpoint; }

    /// Applies all whole frames that follow the catalog's end.
    Result<void> advance();
    /// Applies all whole frames that follow the catalog's end, for a caller without the write lock.
    /// It allows for another handle freeing or moving frames meanwhile.
    Result<void> follow();
    /// Does `advance`, and then searches the rest of the file for frames beyond the point where it
    /// stopped. If one of them says that the file was synced past that point, the bad bytes there
    /// are damage and not a torn tail. Returns the size of the torn tail.
    Result<std::uint64_t> advance_thoroughly();
    /// Applies all whole frames, and returns the size of the torn tail after them. It is for a
    /// caller without the write lock, so it returns 0 if the tail may be a write that is still
    /// under way.
    Result<std::uint64_t> find_torn_tail();
    /// Whether the bytes at which the last `advance` stopped are anything but zeros.
    Result<bool> ends_at_nonzero_bytes();
    /// Reads the frames between the synced mark and `end` from the device, bypassing the page
    /// cache. Returns the offset of the first one that is not whole on the device, or that does not
    /// continue the chain there.
    Result<std::optional<Offset>> find_frame_missing_on_device(Offset end);

    /// Whether a whole frame holds commits that follow the catalog's end, and needs only `apply`.
    [[nodiscard]] bool is_next_commit(const Frame& frame) const {
        return frame.kind == FrameKind::data && !frame.is_gate() && is_intact_ && !vanished_ &&
               !is_replaced() && frame.start == catalog().end();
    }
    /// Applies a frame without reading it, as for one that this handle has just written.
    /// The writer of the frame has just looked up its keys, and passes `rows` so that they are not
    /// all left for the next checkpoint to complete.
    void apply(const Frame& frame, const RowCache* rows = nullptr);
    /// Records a slot that this handle has just written.
    void set_slot(const Slot& slot);
    /// Puts an entry into the catalog without writing it to the file, so that a preview of
    /// retention can try out a policy.
    void suppose(const Entry& entry);

    [[nodiscard]] const Catalog& catalog() const { return view_.own_catalog(); }
    [[nodiscard]] const Slot& slot() const { return slots_[0]; }
    /// How far the frames in the catalog are known to be synced.
    [[nodiscard]] Offset synced_mark() const { return confirmed_mark_; }
    [[nodiscard]] const Losses& losses() const { return losses_; }

private:
    /// A frame that was applied, and is no longer in the file.
    struct Vanished {
        Offset frame{};
        /// The synced mark that was known when the frame was last seen.
        Offset known_synced{};
    };

    /// Whether compaction has replaced this file. Its frames may then be gone, so recovery reads no
    /// more of them.
    [[nodiscard]] bool is_replaced() const { return slot().replacement == Replacement::done; }
    void skip_hole(const LogEnd& to);
    Result<std::array<std::optional<Slot>, 2>> peek_slots();
    Result<void> read_slots();
    Result<bool> has_last_frame();
    Result<void> apply_frames();
    Result<Verdict> examine(bool was_reread);
    Result<void> pass_damage();
    /// Loads the newest checkpoint, if that is cheaper than reading the frames up to it.
    Result<void> skip_ahead();
    Result<bool> load_newer_checkpoint();
    Result<bool> load_checkpoint(Offset last);

    File& file_;
    FrameReader reader_;
    LogView& view_;
    /// The file's two slots, with the newer one first. A slot that fails its checksum is treated as
    /// a default `Slot`, which is what a new file has.
    std::array<Slot, 2> slots_;
    /// The synced mark: the furthest offset that a slot or a frame says was synced.
    Offset mark_ = first_frame_offset;
    /// The synced mark that is known to hold for the frames in the catalog. It is raised to `mark_`
    /// only after recovery has checked that the catalog's last frame is still in the file, because
    /// another writer may have cut those frames off and synced different ones in their place.
    Offset confirmed_mark_ = first_frame_offset;
    /// The offset and checksum of the last frame that was applied, or 0.
    Offset last_frame_{};
    std::uint64_t last_checksum_ = 0;
    std::optional<FrameId> suggested_;
    /// Checkpoints up to this offset were tried, and could not be loaded.
    Offset unloadable_{};
    /// False if memory ran out while a frame was being applied. The catalog may then hold only part
    /// of that frame, so the next `advance` builds it again.
    bool is_intact_ = true;
    /// Set when `advance` finds that the last applied frame is no longer in the file. Cleared once
    /// the rebuilt catalog shows whether a writer cut the frame off or retention freed it.
    std::optional<Vanished> vanished_;
    Losses losses_;
};

}  // namespace streamfile::detail
