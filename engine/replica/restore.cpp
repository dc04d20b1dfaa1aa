#include "engine/replica/restore.hpp"

#include "engine/copy/copier.hpp"
#include "engine/replica/assembler.hpp"
#include "engine/replica/moments.hpp"
#include "engine/threads/interruption.hpp"
#include "format/errors/try.hpp"

namespace streamfile {
namespace detail {
namespace {

/// Pieces are fetched in batches of at most about this size and number.
constexpr std::uint64_t fetch_batch_bytes = 256 * mib;
constexpr std::size_t fetch_batch_pieces = 1024;

/// Adds the pieces up to the chosen one to `assembler`. If one of them proves to be wrong, it stops
/// there, and returns that piece.
Result<std::optional<BadPiece>> fetch_chain(ReplicaPlace& place, const RestorePoint& point,
                                            Assembler& assembler,
                                            const std::filesystem::path& scratch,
                                            const Progress& progress) {
    const GenerationName& generation = point.generation->name();
    const std::vector<const Generation::Piece*> chain = chain_to(*point.piece);
    std::uint64_t total_bytes = 0;
    for (const Generation::Piece* piece : chain) total_bytes += piece->name.size_bytes;
    std::uint64_t done_bytes = 0;
    std::optional<BadPiece> bad;
    for (std::span left{chain}; !left.empty() && !bad;) {
        std::vector<std::string> names;
        std::uint64_t batch_bytes = 0;
        for (const Generation::Piece* piece : left) {
            if (batch_bytes >= fetch_batch_bytes || names.size() == fetch_batch_pieces) break;
            batch_bytes += piece->name.size_bytes;
            names.push_back(name_text(piece->name));
        }
        const auto add = [&](std::size_t index,
                             const std::filesystem::path& local) -> Result<void> {
            if (bad) return {};
            const PieceName& piece = left[index]->name;
            const PieceState state = SF_TRY(assembler.add(piece, local));
            if (state != PieceState::listed) bad = {generation, piece, state};
            done_bytes += piece.size_bytes;
            if (progress) progress(done_bytes, total_bytes);
            return check_interruption();
        };
        SF_TRY(place.fetch(name_text(generation), names, scratch, add));
        left = left.subspan(names.size());
    }
    return bad;
}

/// Whether `place` names something other than a replica, which must then be a backup.
Result<bool> is_backup(const std::filesystem::path& place) {
    if (place.native().starts_with(rclone_prefix)) return false;
    std::error_code error;
    const bool is_folder = is_directory(place, error);
    if (error) return system_failure(error.value(), "open", place);
    return !is_folder;
}

tl::unexpected<Error> has_one_moment(const std::filesystem::path& backup) {
    return fail(ErrorCode::invalid_argument,
                "{} is a file, and so has only one moment; only a replica has times to choose from",
                backup.native());
}

Result<void> always_go_on() {
    return {};
}

}  // namespace

Result<Restored> restore_replica(ReplicaPlace& place, const std::filesystem::path& file,
                                 const RestoreOptions& options, const Environment& environment) {
    SF_TRY(check_copy_path(*environment.disk, file, {}));
    // A bad piece makes the next choice fail, unless other pieces have the same commits.
    for (std::vector<BadPiece> known_bad;;) {
        RestorePoint point = SF_TRY(choose_restore_point(place, options.at, known_bad));
        Assembler assembler{environment, file, point.generation->name()};
        if (const std::optional<BadPiece> bad = SF_TRY(fetch_chain(
                place, point, assembler, file.native() + ".streamfile-pieces", options.progress))) {
            known_bad.push_back(*bad);
            continue;
        }
        point.remarks.moment =
            SF_TRY(assembler.finish(options.at.value_or(Timestamp::max()), options.progress));
        return std::move(point.remarks);
    }
}

}  // namespace detail

Result<Restored> restore(const std::filesystem::path& place, const std::filesystem::path& file,
                         const RestoreOptions& options) {
    using namespace detail;
    if (!SF_TRY(is_backup(place))) {
        return restore_replica(*SF_TRY(open_place(place, always_go_on)), file, options, {});
    }
    if (options.at) return has_one_moment(place);
    const auto backup = SF_TRY(LiveLog::open(place, {.read_only = true}, {}));
    SF_TRY(write_copy(*backup, restoring_to(file), options.progress));
    return Restored{};
}

Result<Restorable> restorable(const std::filesystem::path& place) {
    using namespace detail;
    if (SF_TRY(is_backup(place))) return has_one_moment(place);
    return list_moments(*SF_TRY(open_place(place, always_go_on)));
}

}  // namespace streamfile
