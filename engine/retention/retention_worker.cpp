#include "engine/retention/retention_worker.hpp"

#include "engine/copy/compaction.hpp"
#include "engine/retention/sweep.hpp"
#include "engine/write/frame_packer.hpp"
#include "format/errors/try.hpp"
#include "format/file/entry.hpp"

namespace streamfile::detail {
namespace {

using namespace std::chrono_literals;

/// A sweep in `make_room` delays the commit that is waiting for room. So unless the disk is full,
/// `make_room` sweeps only if at least this many bytes are freed and not yet swept. A smaller
/// amount is left to the next pass.
constexpr std::uint64_t urgent_sweep_bytes = 16 * mib;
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
/// checkpoints.
std::uint64_t worthwhile_bytes(const Log& log) {
    return std::max(mib,
                    8 * log.inspect([](const Catalog& catalog) { return catalog.table_bytes(); }));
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
                unswept_.clear();
                unswept_bytes_ = 0;
                has_swept_all_ = false;
            }
            return ClaimedLog{std::move(log), *std::move(claim)};
        }
        claim.reset();
        log = std::move(now);
    }
}

Result<void> RetentionWorker::raise_floors(Log& log, Occasion occasion) {
    Clock& clock = live_.clock();
    const Instant start = clock.now();
    RetentionPlan plan = SF_TRY(make_plan(log, occasion));
    pause_ = std::max<std::chrono::nanoseconds>(1s, pause_factor * (clock.now() - start));
    next_expiry_ = plan.next_expiry;
    SF_TRY(schedule_after_plan(log));
    if (plan.raises.empty()) return {};
    SF_TRY(writer_.exclusively([&](Appender& appender) { return write_floors(plan, appender); }));
    freed_.add(plan);
    for (const FloorRaise& raise : plan.raises) {
        unswept_.push_back(raise.frames);
        unswept_bytes_ += raise.freed.stored_bytes;
    }
    join(unswept_);
    return {};
}

Result<void> RetentionWorker::sweep_freed(Log& log, std::uint64_t least_bytes) {
    if (unswept_.empty() || unswept_bytes_ < least_bytes) return {};
    const std::optional<std::uint64_t> swept = SF_TRY(sweep(log, writer_, unswept_));
    if (!swept) {
        request_pass();
        return {};
    }
    swept_bytes_ += *swept;
    unswept_.clear();
    unswept_bytes_ = 0;
    return {};
}

Result<void> RetentionWorker::sweep_all(Log& log) {
    // Besides what this handle has freed, a sweep of the whole file finds records which another
    // process freed but did not sweep, and the tables and entries that a new checkpoint makes
    // unnecessary.
    unswept_ = {{first_frame_offset, log.end()}};
    has_swept_all_ = true;
    return sweep_freed(log, 0);
}

Result<void> RetentionWorker::pass(Log& log) {
    const Offset end = log.end();
    if (!log.inspect(has_policies)) {
        live_.monitor().note(Activity::compaction, {});
        return {};
    }
    // No new plan is needed if nothing was written since the last pass, and no record has expired.
    if (std::exchange(passed_end_, Offset{}) == end &&
        live_.clock().wall() < next_expiry_.value_or(Timestamp::max())) {
        SF_TRY(schedule_after_plan(log));
    } else {
        SF_TRY(raise_floors(log));
    }
    SF_TRY(sweep_freed(log, worthwhile_bytes(log)));
    SF_TRY(compact_if_due(log));
    passed_end_ = end;
    return {};
}

Result<void> RetentionWorker::compact_if_due(Log& log) {
    const Waste waste = SF_TRY(measure_waste(log));
    const Instant start = live_.clock().now();
    const auto go_on = [&](std::uint64_t, std::uint64_t) -> Result<void> {
        if (!is_closing_ || waste.is_overdue()) return {};
        return fail(ErrorCode::closed, "{} is closed", live_.path().native());
    };
    if (waste.is_due() && start < compact_not_before_) return {};
    const Result<void> compacted =
        waste.is_due() ? detail::compact(live_, log, writer_, go_on) : Result<void>{};
    if (!compacted && compacted.error().code == ErrorCode::closed) return {};
    live_.monitor().note(Activity::compaction, compacted);
    if (compacted || is_closing_) return {};
    // Compaction has failed, so punching holes is the only way to return space.
    const Result<void> swept = sweep_all(log);
    compact_not_before_ =
        after(live_.clock().now(), 10s + pause_factor * (live_.clock().now() - start));
    return swept;
}

Result<std::optional<std::uint64_t>> RetentionWorker::make_room() {
    if (!writer_.has_policies()) return std::nullopt;
    const Lock lock{work_mutex_};
    const ClaimedLog claimed = SF_TRY(claim_log(live_.options().lock_timeout));
    Log& log = *claimed.log;
    remove_leftover(live_);
    SF_TRY(raise_floors(log, Occasion::commit_waits));
    const std::uint64_t before_bytes = swept_bytes_;
    if (SF_TRY(log.file().free_bytes()) < tight_disk_bytes) {
        SF_TRY(has_swept_all_ ? sweep_freed(log, 0) : sweep_all(log));
    } else {
        SF_TRY(sweep_freed(log, std::max(urgent_sweep_bytes, worthwhile_bytes(log))));
    }
    // If a compaction is due, start it right after a sweep. Retention has just freed records, so
    // there is least to copy, and appends can go on longest during the copy before they reach a
    // `max_bytes` again.
    if (swept_bytes_ != before_bytes && SF_TRY(measure_waste(log)).is_due())
        schedule(live_.clock().now());
    request_pass();
    return to_bytes(log.last_floor_change()) + swept_bytes_;
}

Result<void> RetentionWorker::free_all(Log& log) {
    remove_leftover(live_);
    SF_TRY(raise_floors(log));
    SF_TRY(sweep_all(log));
    SF_TRY(log.sync_through(log.end()));
    const Waste waste = SF_TRY(measure_waste(log));
    if (!waste.is_due() && waste.dead_bytes <= std::max(least_waste_bytes, waste.live_bytes / 4))
        return {};
    // The policies have been applied by now, so a failed compaction is reported but does not fail
    // the call.
    const Result<void> compacted = detail::compact(live_, log, writer_, Copier::reporting_to({}));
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
    SF_TRY(raise_floors(*claimed.log));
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

Amount RetentionWorker::freed() {
    const Lock lock{work_mutex_};
    return freed_;
}

}  // namespace streamfile::detail
