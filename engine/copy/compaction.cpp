#include "engine/copy/compaction.hpp"

#include "engine/io/held_claim.hpp"
#include "engine/log/lookup.hpp"
#include "engine/log/rules.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

constexpr std::uint64_t gib = mib << 10;
constexpr std::uint64_t tib = gib << 10;

/// The last frames are copied under the write lock, so writers must wait for them. Compaction goes
/// on to that once it is no further behind than this.
constexpr std::uint64_t last_round_bytes = 4 * mib;
/// While it slows the writers down, compaction copies this much for each turn that it leaves them.
constexpr std::uint64_t writers_turn_bytes = mib;

Result<void> check_room(LiveLog& live, Log& log) {
    const std::uint64_t live_bytes = SF_TRY(measure_waste(log)).live_bytes;
    const std::uint64_t free_bytes = SF_TRY(log.file().free_bytes());
    // Ask for a margin beyond the size of the copy, because a copy that filled the disk would make
    // commits fail.
    const std::uint64_t needed_bytes = live_bytes + live_bytes / 16 + mib;
    if (free_bytes >= needed_bytes) return {};
    return fail(ErrorCode::no_space, "compacting {} needs {} bytes of free space, and there are {}",
                live.path().native(), needed_bytes, free_bytes);
}

/// Copies what is written during the compaction, until little is left. If the writers are too fast
/// for that, it takes turns with them at the write lock, rather than stop them for long at the end.
Result<void> catch_up(Copier& copier, Writer& writer, const Copier::OnProgress& on_progress) {
    std::uint64_t before_bytes = max_number;
    std::uint64_t behind_bytes = SF_TRY(copier.bytes_behind());
    while (behind_bytes > last_round_bytes && behind_bytes <= before_bytes / 2) {
        SF_TRY(copier.copy_newer(behind_bytes, on_progress));
        SF_TRY(copier.sync());
        before_bytes = std::exchange(behind_bytes, SF_TRY(copier.bytes_behind()));
    }
    for (std::uint64_t turn_bytes = 2 * last_round_bytes; behind_bytes > last_round_bytes;) {
        SF_TRY(writer.exclusively([&](Appender&) -> Result<void> {
            SF_TRY(copier.bytes_behind());
            SF_TRY(copier.copy_newer(turn_bytes, Copier::reporting_to({})));
            return copier.sync();
        }));
        SF_TRY(copier.copy_newer(writers_turn_bytes, on_progress));
        before_bytes = std::exchange(behind_bytes, SF_TRY(copier.bytes_behind()));
        if (behind_bytes >= before_bytes) turn_bytes *= 2;
    }
    return {};
}

/// Copies the last frames, and renames the successor over the file. The caller holds the write
/// lock. If the process is killed between any two steps, the path leads to a file that has every
/// commit.
Result<void> replace(LiveLog& live, Log& log, Log& source, Copier& copier) {
    SF_TRY(log.sync());
    const std::uint64_t behind_bytes = SF_TRY(copier.bytes_behind());
    if (source.own_catalog().end() != log.own_catalog().end() ||
        SF_TRY(header_at(live.location(), live.disk())) != log.header()) {
        return fail(ErrorCode::conflict, "{} has changed hands while it was compacted",
                    live.path().native());
    }
    // The copy reports no progress here, because the write lock is held and every writer would have
    // to wait for the user's callback.
    SF_TRY(copier.copy_newer(behind_bytes, Copier::reporting_to({})));
    SF_TRY(copier.finish());
    SF_TRY(log.write_replacement(Replacement::pending));
    SF_TRY(copier.install());
    return log.write_replacement(Replacement::done);
}

}  // namespace

Result<Waste> measure_waste(Log& log) {
    SF_TRY(complete_keys(log));
    // A user who sets a `max_bytes` cares more about space than about the cost of compacting, so a
    // file with a `max_bytes` is allowed less waste before it is compacted.
    const bool is_limited = std::ranges::any_of(
        SF_TRY(all_rules(log)), [](const Rule& rule) { return rule.policy.max_bytes.has_value(); });
    const FileSize size = SF_TRY(log.file().size());
    return log.inspect([&](const Catalog& catalog) {
        const std::uint64_t end_bytes = to_bytes(catalog.end().offset);
        const std::uint64_t ahead_bytes =
            excess(to_bytes(size.end), end_bytes) + Reserve::size_bytes(catalog);
        const std::uint64_t live_bytes =
            catalog.sums().stored_bytes + catalog.table_bytes() + catalog.run_bytes();
        return Waste{
            .live_bytes = live_bytes,
            .dead_bytes =
                excess(std::min(excess(size.disk_bytes, ahead_bytes), end_bytes), live_bytes),
            .allowed_bytes =
                std::max(16 * mib, is_limited ? excess(live_bytes / 4, 48 * mib) : live_bytes),
            .is_too_long = end_bytes > std::max(2 * live_bytes,
                                                64 * std::clamp(live_bytes, gib / 64, tib / 64)),
        };
    });
}

Result<void> compact(LiveLog& live, Log& log, Writer& writer, const Copier::OnProgress& on_progress,
                     std::optional<Format> format) {
    SF_TRY(live.disk().remove(temporary_path(live.location())));
    SF_TRY(check_room(live, log));
    const std::shared_ptr<Log> source = SF_TRY(live.open_again());
    source->note_space_is_held();
    Copier copier{live, source, {live.location(), CopyRole::successor, nullptr, format}};
    SF_TRY(copier.create());
    SF_TRY(copier.copy_snapshot(on_progress));
    SF_TRY(copier.sync());
    SF_TRY(catch_up(copier, writer, on_progress));
    SF_TRY(writer.exclusively(
        [&](Appender& appender) { return replace(live, appender.log(), *source, copier); }));
    // Take the write lock once more, with nothing to write. Taking the lock moves this handle on to
    // the successor, makes sure that the rename is durable, and changes the successor's replacement
    // state from `pending` to `none`.
    SF_TRY(writer.exclusively([](Appender&) { return Result<void>{}; }));
    // Truncate the old file. Otherwise all its disk space would stay in use for as long as an idle
    // handle has it open.
    const auto claim = SF_TRY(
        HeldClaim::take(log.file(), Claim::freed_bytes, ClaimMode::exclusive, log.clock(), {}));
    return claim && log.replacement() == Replacement::done ? log.file().truncate(first_frame_offset)
                                                           : Result<void>{};
}

}  // namespace streamfile::detail
