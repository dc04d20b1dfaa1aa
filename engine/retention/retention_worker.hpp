#pragma once

#include <streamfile/maintenance.hpp>

#include "engine/copy/compaction.hpp"
#include "engine/io/held_claim.hpp"
#include "engine/retention/plan.hpp"
#include "engine/retention/purge.hpp"
#include "engine/retention/unswept.hpp"
#include "engine/threads/mutex.hpp"
#include "engine/write/writer.hpp"

#include <atomic>
#include <chrono>
#include <optional>
#include <thread>
#include <vector>

namespace streamfile::detail {

/// Applies retention for one handle: it raises floors, punches holes and compacts, either when a
/// caller asks or in passes that it schedules itself. Of all the handles of a file, only the one
/// that holds `Claim::retention` does this work at any time. The exception is a commit that waits
/// for room in a format 2 file. It raises floors without the claim, and so need not wait for a
/// compaction.
///
/// Thread-safe. Its thread starts when the first pass is scheduled, which happens only if the file
/// has a policy or sorted runs.
class RetentionWorker {
public:
    /// `live` and `writer` must stay alive until `close` has returned.
    RetentionWorker(LiveLog& live, Writer& writer) : live_(live), writer_(writer) {}

    /// Asks for a pass in the background, if the file needs any. Cheap enough for every commit.
    void request_pass() {
        if (writer_.needs_passes() && !is_pass_requested_.load(std::memory_order_relaxed))
            schedule_pass();
    }
    /// Call after each commit. It requests a pass, and makes `close` run one last pass.
    void note_commit() {
        if (!has_committed_.load(std::memory_order_relaxed)) has_committed_ = true;
        request_pass();
    }

    /// Schedules a pass if any policy has a `max_age`. An idle handle needs this, because other
    /// handles may append records and close before those records expire.
    Result<void> schedule_age_check(Log& log);

    /// Frees what it can, on the caller's thread, for a commit that has met a limit or a full disk.
    /// Returns a number that changes whenever records or space are freed, so that the caller can
    /// tell whether to try again. Returns nothing if the file has no policy.
    Result<std::optional<std::uint64_t>> make_room();

    // These implement functions of <streamfile/maintenance.hpp>, on the caller's thread.
    // `set_policy` serves `set_retention` and `clear_retention`, and `apply` serves
    // `apply_retention`.
    Result<void> set_policy(const PolicyChange& change);
    Result<void> apply();
    Result<void> compact(const Progress& progress);
    Result<void> upgrade(const Progress& progress);
    Result<Purged> purge(const PurgeJob& job);

    /// The records and bytes that policies have freed through this handle since it was opened.
    [[nodiscard]] Amount freed();

    /// Makes a pass if one is due, and returns the time at which the next pass is due. It is called
    /// by the retention thread, or by `Handle::run_due_work` in an `Environment` without threads.
    Instant run_due_work() SF_EXCLUDES(work_mutex_, schedule_mutex_);
    /// Stops the thread. If this handle has committed to a file that needs passes, it then makes a
    /// last pass. Later calls do nothing.
    void close() SF_EXCLUDES(work_mutex_, schedule_mutex_);

private:
    /// The current log, with the claim that keeps other handles from running retention on it.
    struct ClaimedLog {
        std::shared_ptr<Log> log;
        HeldClaim claim;
    };

    /// How a step of raising floors has ended. Another should follow unless it was the `last`.
    enum class Step : std::uint8_t { last, more, dropped };

    // The following functions do the work of retention. They are in retention_worker.cpp.

    /// Takes `Claim::retention` on the current log. Fails with `timeout` if another handle holds
    /// the claim for longer than `timeout`.
    ///
    /// Destroy the result before releasing `work_mutex_`. All threads of a handle share one claim,
    /// with no count of its holders. Releasing it later could therefore take it away from the next
    /// thread that has locked `work_mutex_`.
    Result<ClaimedLog> claim_log(std::chrono::milliseconds timeout) SF_REQUIRES(work_mutex_);
    /// Takes one step of raising floors, and notes which parts of the file to sweep.
    Result<Step> raise_some_floors(Log& log, const Occasion& occasion);
    /// Takes all steps that are due. On a full disk it sweeps after each, to have room for the
    /// next. Returns false if it has left steps for the next pass, which it never does if
    /// `requested` is set.
    Result<bool> raise_floors(Log& log, std::optional<Timestamp> requested = {})
        SF_REQUIRES(work_mutex_);
    /// Does `make_room` under the claim, and sweeps too if that is urgent.
    Result<void> sweep_for_commit() SF_REQUIRES(work_mutex_);
    /// Holds up a commit that has freed `freed_bytes`, if a pass is under way and is far behind.
    /// If none is under way, it removes what a killed compaction may have left.
    Result<void> keep_pace_with_passes(std::uint64_t freed_bytes) SF_EXCLUDES(work_mutex_);
    /// Gives back what space it can, for a disk that is full.
    Result<void> sweep_urgently(Log& log) SF_REQUIRES(work_mutex_);
    /// Punches holes where floors were raised, if at least `least_bytes` were freed there.
    Result<void> sweep_freed(Log& log, std::uint64_t least_bytes) SF_REQUIRES(work_mutex_);
    /// Punches holes wherever the file has freed pages.
    Result<void> sweep_all(Log& log) SF_REQUIRES(work_mutex_);
    /// Makes the sweeps of a pass, and returns the waste that they have left.
    Result<Waste> sweep_routinely(Log& log, bool has_runs) SF_REQUIRES(work_mutex_);
    /// Frees all that the policies allow, and returns the space to the file system. `apply` and
    /// `set_policy` use it.
    Result<void> free_all(Log& log) SF_REQUIRES(work_mutex_);
    /// One routine pass. It raises floors, and punches holes or compacts if that is worth its cost.
    Result<void> pass(Log& log) SF_REQUIRES(work_mutex_);
    Result<void> compact_if_due(Log& log, const Waste& waste) SF_REQUIRES(work_mutex_);

    // The following functions decide when passes run. They are in retention_schedule.cpp.

    /// Schedules a pass for `pause_` from now.
    void schedule_pass();
    /// Schedules a pass for `due`, unless one is scheduled earlier, and starts the thread if it is
    /// not yet running.
    void schedule(Instant due) SF_EXCLUDES(schedule_mutex_);
    /// The body of the retention thread.
    void run();
    /// Schedules the next pass that a `max_age` calls for.
    Result<void> schedule_after_plan(Log& log);
    /// Makes a pass and tells the monitor how it went. If another handle is running retention, it
    /// only schedules another try.
    void try_pass() SF_EXCLUDES(work_mutex_, schedule_mutex_);

    // These are constant after construction.
    LiveLog& live_;
    Writer& writer_;

    /// Held for the whole of a pass or of a caller's request, disk I/O included, so that one thread
    /// of this handle works at a time. It is locked before `schedule_mutex_`.
    Mutex work_mutex_;
    /// The salt of the physical file that the next three fields describe. They are reset when
    /// compaction has replaced that file.
    std::uint64_t salt_ SF_GUARDED_BY(work_mutex_) = 0;
    /// Where the log ended when the last pass began, or 0 if that pass failed.
    Offset passed_end_ SF_GUARDED_BY(work_mutex_){};
    bool has_swept_all_ SF_GUARDED_BY(work_mutex_) = false;
    /// Dead pages that a sweep has left because mapped readers held them. They need no further
    /// checkpoint.
    std::vector<Extent> held_pages_ SF_GUARDED_BY(work_mutex_);
    /// The `Waste::dead_bytes` that the last sweep of the whole file has left.
    std::uint64_t unsweepable_bytes_ SF_GUARDED_BY(work_mutex_) = 0;
    /// After a compaction has failed, passes do not try another until this time.
    Instant compact_not_before_ SF_GUARDED_BY(work_mutex_);

    Unswept unswept_;

    // These are atomic, so that commits and passes can use them without a mutex.
    /// The total size of the holes that this handle has punched.
    std::atomic<std::uint64_t> swept_bytes_{0};
    /// The `RetentionPlan::next_expiry` of the last plan, or the greatest time.
    std::atomic<Timestamp> next_expiry_{Timestamp::max()};
    std::atomic<bool> is_pass_requested_{false};
    std::atomic<bool> has_committed_{false};
    /// Set by `close`, under `schedule_mutex_`. Without the mutex, the retention thread could read
    /// false just before `close` notifies it, and then sleep with nobody left to wake it.
    std::atomic<bool> is_closing_{false};
    /// The delay between `request_pass` and the pass that it asks for. It grows with the time that
    /// planning takes.
    std::atomic<std::chrono::nanoseconds> pause_{std::chrono::seconds{1}};

    Mutex schedule_mutex_;
    /// Notified when `due_` moves earlier, and on closing.
    Condition rescheduled_;
    /// When the next pass starts, or `Instant::max()` if none is scheduled.
    Instant due_ SF_GUARDED_BY(schedule_mutex_) = Instant::max();
    /// No pass starts before this.
    Instant rest_end_ SF_GUARDED_BY(schedule_mutex_);
    Amount freed_ SF_GUARDED_BY(schedule_mutex_);
    std::thread thread_ SF_GUARDED_BY(schedule_mutex_);
};

}  // namespace streamfile::detail
