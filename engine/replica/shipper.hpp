#pragma once

#include "engine/log/log.hpp"
#include "engine/replica/generation.hpp"

namespace streamfile::detail {

/// The end of a log at one time. It is durable, and no commit is under way there.
struct Goal {
    LogEnd end;
    Timestamp time;
};

/// Adds the frames of one physical file to one generation, a piece at a time.
///
/// It holds no claim, so retention may punch holes in frames before they are shipped. That is also
/// what a snapshot meets. Both are dealt with alike: the pieces go out as they are, and have no
/// moments until they reach a goal beyond the checkpoint that made the holes safe.
class Shipper {
public:
    /// Starts a generation. `original` is the file's path, for its permissions.
    Shipper(ReplicaPlace& place, std::shared_ptr<Log> log, std::filesystem::path original,
            const GenerationName& generation)
        : place_(&place),
          log_(std::move(log)),
          original_(std::move(original)),
          generation_(generation) {}

    /// Goes on after `last`, a piece that can be restored. Returns false if the file, up to `goal`,
    /// cannot be shown to have the frame that the piece ends with.
    Result<bool> resume(const Generation::Piece& last, const Goal& goal);
    /// Ships the next piece on the way to `goal`. Returns its size, or 0 if there was none to ship.
    Result<std::uint64_t> ship_next(const Goal& goal);

    [[nodiscard]] const GenerationName& generation() const { return generation_; }
    [[nodiscard]] const std::optional<PieceName>& last() const { return last_; }
    [[nodiscard]] Offset end() const { return last_ ? last_->extent.end : first_frame_offset; }
    /// The last piece that has moments, or nothing until the snapshot is complete.
    [[nodiscard]] const std::optional<PieceName>& newest() const { return newest_; }
    /// Whether the commits in the last piece cannot be restored until more is shipped.
    [[nodiscard]] bool is_in_gap() const { return gap_past_.has_value(); }
    /// What was added after the snapshot.
    [[nodiscard]] std::uint64_t later_pieces() const { return later_pieces_; }
    [[nodiscard]] std::uint64_t later_bytes() const { return later_bytes_; }

private:
    Result<std::uint64_t> ship_from(ReadFrom from, const Goal& goal);
    void add(const PieceName& piece);

    ReplicaPlace* place_;
    std::shared_ptr<Log> log_;
    std::filesystem::path original_;
    GenerationName generation_;
    std::optional<PieceName> last_;
    std::optional<PieceName> newest_;
    /// During a gap, the offset that the next moment must lie beyond.
    std::optional<Offset> gap_past_ = Offset{0};
    /// The time of the last commit that was shipped, if it is known.
    std::optional<Timestamp> last_commit_;
    std::uint64_t later_pieces_ = 0;
    std::uint64_t later_bytes_ = 0;
};

}  // namespace streamfile::detail
