#include "engine/replica/restore.hpp"

#include "engine/copy/copier.hpp"
#include "engine/replica/assembler.hpp"
#include "engine/replica/history.hpp"
#include "format/errors/try.hpp"

namespace streamfile {
namespace detail {
namespace {

/// Pieces are fetched in batches of at most about this size and number.
constexpr std::uint64_t fetch_batch_bytes = 256 * mib;
constexpr std::size_t fetch_batch_pieces = 1024;

/// Adds the pieces up to the chosen one to `assembler`. If one of them proves to be wrong, it stops
/// there, and makes that the choice's fault.
Result<void> fetch_chain(ReplicaPlace& place, History::Choice& choice, Assembler& assembler,
                         const std::filesystem::path& scratch, const Progress& progress) {
    const std::vector<const Generation::Piece*> chain = chain_to(*choice.piece);
    std::uint64_t total_bytes = 0;
    for (const Generation::Piece* piece : chain) total_bytes += piece->name.size_bytes;
    std::uint64_t done_bytes = 0;
    Generation::State state = Generation::State::listed;
    for (std::span left{chain}; !left.empty() && choice.fault == nullptr;) {
        std::vector<std::string> names;
        for (std::uint64_t size_bytes = 0;
             size_bytes < fetch_batch_bytes &&
             names.size() < std::min(left.size(), fetch_batch_pieces);) {
            size_bytes += left[names.size()]->name.size_bytes;
            names.push_back(name_text(left[names.size()]->name));
        }
        const auto add = [&](std::size_t index,
                             const std::filesystem::path& local) -> Result<void> {
            if (choice.fault != nullptr) return {};
            state = SF_TRY(assembler.add(left[index]->name, local));
            if (state != Generation::State::listed) choice.fault = left[index];
            done_bytes += left[index]->name.size_bytes;
            if (progress) progress(done_bytes, total_bytes);
            return {};
        };
        SF_TRY(place.fetch(name_text(choice.generation->name()), names, scratch, add));
        left = left.subspan(names.size());
    }
    if (choice.fault != nullptr) choice.generation->mark(*choice.fault, state);
    return {};
}

/// Whether `place` names something other than a replica, which must then be a backup.
bool is_backup(const std::filesystem::path& place) {
    // If the path cannot be examined, the attempt to list it says why.
    std::error_code ignored;
    const std::filesystem::file_status status = std::filesystem::status(place, ignored);
    return !place.native().starts_with(rclone_prefix) && exists(status) && !is_directory(status);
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
    const Timestamp time = options.at.value_or(Timestamp::max());
    History history = SF_TRY(History::read(place));
    History::Choice choice = SF_TRY(history.choose(time));
    if (choice.fault != nullptr) return history.explain(choice, time);
    std::vector<std::string> warnings = SF_TRY(history.warnings(choice, time));

    Assembler assembler{environment, file, choice.generation->name()};
    SF_TRY(fetch_chain(place, choice, assembler, file.native() + ".streamfile-pieces",
                       options.progress));
    if (choice.fault != nullptr) return history.explain(choice, time);
    return Restored{SF_TRY(assembler.finish(time, options.progress)), std::move(warnings)};
}

}  // namespace detail

Result<Restored> restore(const std::filesystem::path& place, const std::filesystem::path& file,
                         const RestoreOptions& options) {
    using namespace detail;
    if (!is_backup(place)) {
        return restore_replica(*SF_TRY(open_place(place, always_go_on)), file, options, {});
    }
    if (options.at) return has_one_moment(place);
    const auto backup = SF_TRY(LiveLog::open(place, {.read_only = true}, {}));
    SF_TRY(write_copy(*backup, restoring_to(file), options.progress));
    return Restored{};
}

Result<Restorable> restorable(const std::filesystem::path& place) {
    using namespace detail;
    if (is_backup(place)) return has_one_moment(place);
    const std::unique_ptr<ReplicaPlace> opened = SF_TRY(open_place(place, always_go_on));
    return SF_TRY(History::read(*opened)).spans();
}

}  // namespace streamfile
