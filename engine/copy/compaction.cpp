#include "engine/copy/compaction.hpp"

#include "engine/io/freeing.hpp"
#include "engine/io/held_claim.hpp"
#include "engine/log/lookup.hpp"
#include "engine/log/rules.hpp"
#include "engine/threads/interruption.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

constexpr std::uint64_t gib = mib << 10;
constexpr std::uint64_t tib = gib << 10;

/// A compaction ends in turns with the writers. It holds the write lock this long at first, and
/// longer only if it does not gain on them.
constexpr std::chrono::milliseconds shortest_turn{4};
/// Between two turns it leaves the write lock to the writers for at least this long.
constexpr std::chrono::milliseconds writers_turn{1};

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

/// Copies what is written during the compaction, for as long as each round halves what is left.
Result<void> catch_up(Copier& copier, const Copier::OnProgress& on_progress) {
    for (std::uint64_t before_bytes = max_number;;) {
        const std::uint64_t behind_bytes = SF_TRY(copier.bytes_behind());
        if (behind_bytes == 0 || behind_bytes > before_bytes / 2) return {};
        SF_TRY(copier.copy_newer(Instant::max(), on_progress));
        SF_TRY(copier.prepare_finish());
        before_bytes = behind_bytes;
    }
}

/// Renames the successor over the file. The caller holds the write lock, and has copied all frames.
/// If the process is killed between any two steps, the path leads to a file that has every commit.
Result<void> replace(LiveLog& live, Log& log, Log& source, Copier& copier) {
    SF_TRY(log.sync());
    if (SF_TRY(copier.bytes_behind()) > 0 ||
        source.own_catalog().end() != log.own_catalog().end() ||
        SF_TRY(header_at(live.location(), live.disk())) != log.header()) {
        return fail(ErrorCode::conflict, "{} has changed hands while it was compacted",
                    live.path().native());
    }
    SF_TRY(copier.finish());
    SF_TRY(log.write_replacement(Replacement::pending));
    SF_TRY(copier.install());
    return log.write_replacement(Replacement::done);
}

/// Copies the last frames under the write lock, and replaces the file. If they are too many for one
/// turn, it takes turns with the writers rather than stop them for long.
Result<void> finish_in_turns(LiveLog& live, Log& source, Copier& copier, Writer& writer,
                             const Copier::OnProgress& on_progress) {
    Clock& clock = live.clock();
    std::uint64_t left_bytes = max_number;
    for (std::chrono::nanoseconds turn = shortest_turn;;) {
        const std::uint64_t before_bytes = left_bytes;
        SF_TRY(writer.exclusively([&](Appender& appender) -> Result<void> {
            SF_TRY(copier.bytes_behind());
            // No progress is reported here, because every writer would wait for the callback.
            SF_TRY(copier.copy_newer(after(clock.now(), turn), Copier::reporting_to({})));
            left_bytes = SF_TRY(copier.bytes_behind());
            return left_bytes == 0 ? replace(live, appender.log(), source, copier) : Result<void>{};
        }));
        if (left_bytes == 0) return {};
        if (left_bytes >= before_bytes) turn += turn / 4;
        SF_TRY(copier.copy_newer(clock.now() + writers_turn, on_progress));
        SF_TRY(copier.prepare_finish());
    }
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
    SF_TRY(copier.prepare_finish());
    SF_TRY(catch_up(copier, on_progress));
    SF_TRY(finish_in_turns(live, *source, copier, writer, on_progress));
    // The successor is in place, so it is too late to give up.
    const InterruptionScope uninterrupted{[] { return false; }};
    // Take the write lock once more, with nothing to write. Taking the lock moves this handle on to
    // the successor, makes sure that the rename is durable, and changes the successor's replacement
    // state from `pending` to `none`.
    SF_TRY(writer.exclusively([](Appender&) { return Result<void>{}; }));
    // Truncate the old file. Otherwise all its disk space would stay in use for as long as an idle
    // handle has it open.
    const auto claim = SF_TRY(
        HeldClaim::take(log.file(), Claim::freed_bytes, ClaimMode::exclusive, log.clock(), {}));
    return claim && log.replacement() == Replacement::done ? empty_replaced_file(log.file())
                                                           : Result<void>{};
}

}  // namespace streamfile::detail
