#include "engine/retention/retention_worker.hpp"

#include "engine/copy/compaction.hpp"
#include "engine/retention/sweep.hpp"
#include "engine/threads/interruption.hpp"
#include "engine/write/frame_packer.hpp"
#include "format/errors/try.hpp"
#include "format/file/entry.hpp"

#include <bit>

namespace streamfile::detail {
namespace {

using namespace std::chrono_literals;

/// A sweep in `make_room` delays the commit that is waiting for room. So `make_room` has a pass do
/// the sweep once `prompt_sweep_bytes` are freed. Passes are behind if that grows to
/// `urgent_sweep_bytes`.
constexpr std::uint64_t prompt_sweep_bytes = 4 * mib;
constexpr std::uint64_t urgent_sweep_bytes = 16 * mib;
/// While a pass is behind, `make_room` waits for it, by this much for each MiB that it has freed
/// and up to `longest_wait_for_pass`. That slows the writers down, so that the file does not
/// outgrow its limit by much.
constexpr std::chrono::microseconds wait_for_pass_per_mib = 25ms;
constexpr std::chrono::microseconds longest_wait_for_pass = 100ms;
/// A pass takes no more steps of raising floors than this, even if they free nothing.
constexpr int max_steps_of_pass = 256;
/// A pass sweeps the whole file for the pages of merged runs once the waste has grown by both this
/// many bytes and a quarter of the live bytes.
constexpr std::uint64_t least_merge_waste_bytes = 16 * mib;
/// `make_room` treats the disk as full if it has less free space than this.
constexpr std::uint64_t tight_disk_bytes = 64 * mib;
/// `free_all` compacts even when no compaction is due, if the waste exceeds both this many bytes
/// and a quarter of the live bytes.
constexpr std::uint64_t least_waste_bytes = mib / 4;
/// The pause before a pass is at least this many times as long as the last plan took, which bounds
/// the share of time spent on planning. The pause after a failed compaction is at least this many
/// times as long as that compaction took.
constexpr int pause_factor = 20;

/// The least number of freed bytes that is worth a sweep, given that a sweep writes two full
/// checkpoints. Those of format 2 are never large, since they spill first.
std::uint64_t worthwhile_bytes(const Log& log) {
    const std::uint64_t table_bytes =
        log.inspect([](const Catalog& catalog) { return catalog.table_bytes(); });
    return std::clamp(8 * table_bytes, mib,
                      log.header().format == Format::one ? max_number : prompt_sweep_bytes);
}

Result<bool> is_disk_full(const Log& log) {
    return SF_TRY(log.file().free_bytes()) < tight_disk_bytes;
}

/// Removes the copy that a killed compaction has left. A failure is ignored, so that retention
/// still works where the directory is read-only.
void remove_leftover(const LiveLog& live) {
    static_cast<void>(live.disk().remove(temporary_path(live.location())));
}

}  // namespace

Result<RetentionWorker::ClaimedLog> RetentionWorker::claim_log(std::chrono::milliseconds timeout) {
    for (auto log = SF_TRY(live_.refresh());;) {
        auto claim = SF_TRY(HeldClaim::take(log->file(), Claim::retention, ClaimMode::exclusive,
                                            live_.clock(), timeout));
        if (!claim) {
            return fail(ErrorCode::timeout,
                        "another process has been freeing space in {} for {} ms; try again",
                        live_.path().native(), timeout.count());
        }
        auto now = SF_TRY(live_.refresh());
        if (now == log) {
            // Fail if the path now leads to another file. A temporary file beside the path may then
            // belong to a compaction of that other file, and `remove_leftover` must not remove it.
            SF_TRY(log->check_path());
            if (std::exchange(salt_, log->header().salt) != log->header().salt) {
                passed_end_ = {};
                unsweepable_bytes_ = 0;
                has_swept_all_ = false;
                held_pages_.clear();
            }
            return ClaimedLog{std::move(log), *std::move(claim)};
        }
        claim.reset();
        log = std::move(now);
    }
}

Result<RetentionWorker::Step> RetentionWorker::raise_some_floors(Log& log,
                                                                 const Occasion& occasion) {
    Clock& clock = live_.clock();
    const Instant start = clock.now();
    RetentionPlan plan = SF_TRY(make_plan(log, occasion));
    pause_ = std::max<std::chrono::nanoseconds>(1s, pause_factor * (clock.now() - start));
    next_expiry_ = plan.next_expiry.value_or(Timestamp::max());
    SF_TRY(schedule_after_plan(log));
    if (plan.raises.empty() && !plan.progress) return Step::last;
    SF_TRY(writer_.exclusively([&](Appender& appender) -> Result<void> {
        SF_TRY(write_floors(plan, appender));
        if (!plan.is_dropped || !occasion.insists) return {};
        plan = SF_TRY(make_plan(appender.log(), occasion));
        return write_floors(plan, appender);
    }));
    if (plan.is_dropped) return Step::dropped;
    Amount freed;
    for (const FloorRaise& raise : plan.raises) freed.add(raise);
    unswept_.add(log, {std::move(plan.regions), freed.stored_bytes});
    const Lock lock{schedule_mutex_};
    freed_ = {freed_.records + freed.records, freed_.stored_bytes + freed.stored_bytes};
    return plan.has_more ? Step::more : Step::last;
}

Result<bool> RetentionWorker::raise_floors(Log& log, std::optional<Timestamp> requested) {
    Occasion occasion{.requested = requested, .until = log.end()};
    const std::uint64_t before_bytes = freed().stored_bytes;
    for (int steps = 1, dropped_steps = 0;; ++steps) {
        occasion.insists = dropped_steps >= log.tuning().retention_dropped_steps;
        const Step step = SF_TRY(raise_some_floors(log, occasion));
        if (step == Step::last) return true;
        if (SF_TRY(is_disk_full(log))) SF_TRY(sweep_urgently(log));
        dropped_steps = step == Step::dropped ? dropped_steps + 1 : 0;
        // Much waste would pile up during very many steps, so a pass goes on to give back space,
        // and leaves the other steps to the next pass.
        const bool is_enough =
            steps >= max_steps_of_pass || freed().stored_bytes - before_bytes >= prompt_sweep_bytes;
        if (is_enough && !requested && !is_closing_) {
            schedule(live_.clock().now());
            return false;
        }
    }
}

Result<void> RetentionWorker::sweep_freed(Log& log, std::uint64_t least_bytes) {
    swept_bytes_ += SF_TRY(sweep_held_pages(log, held_pages_));
    if (unswept_.freed_bytes() < least_bytes) return {};
    const Unswept::Parts parts = unswept_.take(log);
    if (parts.regions.empty()) return {};
    const Result<std::optional<std::uint64_t>> swept =
        sweep(log, writer_, parts.regions, Sweeping::all, held_pages_);
    if (swept && *swept) {
        swept_bytes_ += **swept;
        return {};
    }
    unswept_.add(log, parts);
    SF_TRY(swept);
    request_pass();
    return {};
}

Result<void> RetentionWorker::sweep_all(Log& log) {
    // Besides what this handle has freed, a sweep of the whole file finds records which another
    // process freed but did not sweep, the pages of merged runs, and the tables and entries that a
    // new checkpoint makes unnecessary.
    unswept_.add(log, {{{first_frame_offset, log.end()}}});
    has_swept_all_ = true;
    SF_TRY(sweep_freed(log, 0));
    unsweepable_bytes_ = SF_TRY(measure_waste(log)).dead_bytes;
    return {};
}

Result<void> RetentionWorker::sweep_urgently(Log& log) {
    return has_swept_all_ ? sweep_freed(log, 0) : sweep_all(log);
}

Result<Waste> RetentionWorker::sweep_routinely(Log& log, bool has_runs) {
    const Offset end = log.end();
    const std::uint64_t live_bytes = SF_TRY(measure_waste(log)).live_bytes;
    // Waste that is made during the sweeps is not counted, because they have had no chance at it.
    const auto waste_left = [&]() -> Result<Waste> {
        Waste waste = SF_TRY(measure_waste(log));
        const std::uint64_t written_bytes = excess(to_bytes(log.end()), to_bytes(end));
        waste.dead_bytes =
            excess(waste.dead_bytes, excess(written_bytes + live_bytes, waste.live_bytes));
        return waste;
    };
    SF_TRY(sweep_freed(log, worthwhile_bytes(log)));
    const Waste waste = SF_TRY(waste_left());
    // Freeing the pages of merged runs is much cheaper than a compaction, and often makes one
    // unnecessary.
    const std::uint64_t routine_bytes = std::max(least_merge_waste_bytes, waste.live_bytes / 4);
    const std::uint64_t least_growth_bytes = waste.is_due() ? prompt_sweep_bytes : routine_bytes;
    if (!has_runs || excess(waste.dead_bytes, unsweepable_bytes_) <= least_growth_bytes)
        return waste;
    // A short-lived program cannot know that the last one has tried such a sweep in vain. So of all
    // the handles that close, only one sweeps for each stretch of this size that is written.
    const std::uint64_t stretch_bytes = std::bit_floor(routine_bytes / 2);
    if (is_closing_ && to_bytes(log.end_at_open()) / stretch_bytes == to_bytes(end) / stretch_bytes)
        return waste;
    // Programs that are too short-lived to sweep what they have freed leave that waste too.
    const Sweeping what =
        is_closing_ && log.inspect(has_policies) ? Sweeping::all : Sweeping::catalog;
    const Extent whole_file{first_frame_offset, log.end()};
    const std::optional<std::uint64_t> swept =
        SF_TRY(sweep(log, writer_, {&whole_file, 1}, what, held_pages_));
    swept_bytes_ += swept.value_or(0);
    const Waste left = SF_TRY(waste_left());
    if (swept) unsweepable_bytes_ = left.dead_bytes;
    return left;
}

Result<void> RetentionWorker::pass(Log& log) {
    const Offset end = log.end();
    const bool has_runs =
        log.inspect([](const Catalog& catalog) { return catalog.runs(); }) != nullptr;
    if (!has_runs && !log.inspect(has_policies)) {
        live_.monitor().note(Activity::compaction, {});
        return {};
    }
    bool has_freed_all = true;
    // No new plan is needed if nothing was written since the last pass, and no record has expired.
    if (std::exchange(passed_end_, Offset{}) == end && live_.clock().wall() < next_expiry_.load()) {
        SF_TRY(schedule_after_plan(log));
    } else if (log.inspect(has_policies)) {
        has_freed_all = SF_TRY(raise_floors(log));
    }
    const Waste waste = SF_TRY(sweep_routinely(log, has_runs));
    // A compaction would copy records that are about to be freed, so it waits for the last step.
    // Busy writers may keep that from coming, so it does not wait for ever.
    if (has_freed_all || waste.is_overdue() || waste.is_too_long) {
        SF_TRY(compact_if_due(log, waste));
    }
    if (has_freed_all) passed_end_ = end;
    return {};
}

Result<void> RetentionWorker::compact_if_due(Log& log, const Waste& waste) {
    const Instant start = live_.clock().now();
    const auto go_on = [&](std::uint64_t, std::uint64_t) -> Result<void> {
        if (!is_closing_ || waste.is_overdue()) return {};
        return fail(ErrorCode::closed, "{} is closed", live_.path().native());
    };
    if (waste.is_due() && start < compact_not_before_) return {};
    const Result<void> compacted =
        waste.is_due() ? detail::compact(live_, log, writer_, go_on) : Result<void>{};
    if (!compacted && compacted.error().code == ErrorCode::closed) return {};
    if (!compacted) SF_TRY(check_interruption());
    live_.monitor().note(Activity::compaction, compacted);
    if (compacted || is_closing_) return {};
    // Compaction has failed, so punching holes is the only way to return space.
    const Result<void> swept = sweep_all(log);
    compact_not_before_ =
        after(live_.clock().now(), 10s + pause_factor * (live_.clock().now() - start));
    return swept;
}

Result<void> RetentionWorker::sweep_for_commit() {
    const ClaimedLog claimed = SF_TRY(claim_log(live_.options().lock_timeout));
    Log& log = *claimed.log;
    remove_leftover(live_);
    if (SF_TRY(raise_some_floors(log, {.commit_waits = true})) != Step::last) {
        schedule(live_.clock().now());
    }
    const std::uint64_t before_bytes = swept_bytes_;
    SF_TRY(SF_TRY(is_disk_full(log))
               ? sweep_urgently(log)
               : sweep_freed(log, std::max(urgent_sweep_bytes, worthwhile_bytes(log))));
    // If a compaction is due, start it right after a sweep. Retention has just freed records, so
    // there is least to copy.
    if (swept_bytes_ != before_bytes && SF_TRY(measure_waste(log)).is_due()) {
        schedule(live_.clock().now());
    }
    return {};
}

Result<void> RetentionWorker::keep_pace_with_passes(std::uint64_t freed_bytes) {
    Clock& clock = live_.clock();
    const Instant deadline =
        clock.now() +
        std::min(longest_wait_for_pass,
                 wait_for_pass_per_mib * static_cast<std::int64_t>(freed_bytes / kib) / 1024);
    while (!work_mutex_.try_lock()) {
        if (unswept_.freed_bytes() < urgent_sweep_bytes || clock.now() >= deadline) return {};
        clock.sleep_until(clock.now() + 1ms);
    }
    const Lock lock{work_mutex_, std::adopt_lock};
    const Result<ClaimedLog> claimed = claim_log({});
    if (claimed) remove_leftover(live_);
    // If another handle has the claim, it is giving space back, and this commit has its room.
    if (claimed || claimed.error().code == ErrorCode::timeout) return {};
    return tl::unexpected(claimed.error());
}

Result<std::optional<std::uint64_t>> RetentionWorker::make_room() {
    if (!writer_.has_policies()) return std::nullopt;
    const std::shared_ptr<Log> log = SF_TRY(live_.refresh());
    // A program built on 1.0 relies on the claim to keep floors still while it compacts.
    if (log->header().format == Format::one || SF_TRY(is_disk_full(*log))) {
        const Lock lock{work_mutex_};
        SF_TRY(sweep_for_commit());
    } else {
        const std::uint64_t before_bytes = freed().stored_bytes;
        const Step step = SF_TRY(live_.with_current(
            [&](Log& current) { return raise_some_floors(current, {.commit_waits = true}); }));
        SF_TRY(keep_pace_with_passes(freed().stored_bytes - before_bytes));
        if (step != Step::last) schedule(live_.clock().now());
    }
    if (unswept_.freed_bytes() >= prompt_sweep_bytes) schedule(live_.clock().now());
    request_pass();
    const std::shared_ptr<Log> after = live_.current();
    return after->header().salt + to_bytes(after->last_retention_change()) + swept_bytes_;
}

Result<void> RetentionWorker::free_all(Log& log) {
    remove_leftover(live_);
    SF_TRY(raise_floors(log, live_.clock().wall()));
    SF_TRY(sweep_all(log));
    SF_TRY(log.sync_through(log.end()));
    const Waste waste = SF_TRY(measure_waste(log));
    if (!waste.is_due() && waste.dead_bytes <= std::max(least_waste_bytes, waste.live_bytes / 4))
        return {};
    // The policies have been applied by now, so a failed compaction is reported but does not fail
    // the call.
    const Result<void> compacted = detail::compact(live_, log, writer_, Copier::reporting_to({}));
    if (!compacted) SF_TRY(check_interruption());
    if (compacted || waste.is_due()) {
        live_.monitor().note(Activity::compaction, compacted);
    } else {
        live_.monitor().report(LogLevel::warning,
                               "not all freed space was returned: " + compacted.error().message);
    }
    return {};
}

Result<void> RetentionWorker::apply() {
    writer_.drain();
    const Lock lock{work_mutex_};
    const ClaimedLog claimed = SF_TRY(claim_log(live_.options().lock_timeout));
    return free_all(*claimed.log);
}

Result<void> RetentionWorker::set_policy(const PolicyChange& change) {
    const Lock lock{work_mutex_};
    const ClaimedLog claimed = SF_TRY(claim_log(live_.options().lock_timeout));
    SF_TRY(writer_.exclusively([&](Appender& appender) -> Result<void> {
        FramePacker packer{appender};
        SF_TRY(packer.add_entry(change.entry_name(), change.entry_value()));
        return packer.flush();
    }));
    return free_all(*claimed.log).map_error([](const Error& error) {
        return Error{ErrorCode::outcome_unknown,
                     "the policy may be stored, but was not fully applied: " + error.message};
    });
}

Result<void> RetentionWorker::compact(const Progress& progress) {
    if (is_closing_) return fail(ErrorCode::closed, "{} is closed", live_.path().native());
    writer_.drain();
    const Lock lock{work_mutex_};
    const ClaimedLog claimed = SF_TRY(claim_log(live_.options().lock_timeout));
    SF_TRY(raise_floors(*claimed.log, live_.clock().wall()));
    SF_TRY(detail::compact(live_, *claimed.log, writer_, Copier::reporting_to(progress)));
    live_.monitor().note(Activity::compaction, {});
    return {};
}

Result<void> RetentionWorker::upgrade(const Progress& progress) {
    if (is_closing_) return fail(ErrorCode::closed, "{} is closed", live_.path().native());
    const Lock lock{work_mutex_};
    const ClaimedLog claimed = SF_TRY(claim_log(live_.options().lock_timeout));
    Log& log = *claimed.log;
    if (log.header().format == newest_format) return {};
    return detail::compact(live_, log, writer_, Copier::reporting_to(progress), newest_format);
}

Result<Purged> RetentionWorker::purge(const PurgeJob& job) {
    writer_.drain();
    const Lock lock{work_mutex_};
    const ClaimedLog claimed = SF_TRY(claim_log(live_.options().lock_timeout));
    Log& log = *claimed.log;
    const Purged purged = SF_TRY(detail::purge(log, &writer_, job, unswept_));
    SF_TRY(log.sync_through(log.end()));
    SF_TRY(sweep_freed(log, worthwhile_bytes(log)));
    return purged;
}

Amount RetentionWorker::freed() {
    const Lock lock{schedule_mutex_};
    return freed_;
}

}  // namespace streamfile::detail
