#pragma once

#include <streamfile/maintenance.hpp>

#include "engine/io/held_claim.hpp"
#include "engine/retention/plan.hpp"
#include "engine/write/writer.hpp"

namespace streamfile::detail {

/// Decides when a handle applies retention, punches holes and compacts. Of all the janitors of a
/// file one works at a time. Thread-safe. Its thread starts only if the file has a policy.
class RetentionWorker {
public:
    /// Both must outlive `close`.
    RetentionWorker(LiveLog& live, Writer& writer) : live_(live), writer_(writer) {}

    /// Asks for a pass in the background, if the file has a policy. Cheap.
    void nudge() {
        if (writer_.has_policies() && !is_nudged_.load(std::memory_order_relaxed)) schedule_pass();
    }
    /// The same after a commit, which also asks for a last pass at `close`.
    void note_commit() {
        if (!has_committed_.load(std::memory_order_relaxed)) has_committed_ = true;
        nudge();
    }

    /// Makes sure of another look at a file that has a `max_age`, since other handles may append
    /// to it and close while this one is idle.
    void schedule_look(const Log& log);

    /// For a commit that has met a limit or a full disk. Gives a number that changes whenever
    /// records or space are freed, or nothing if the file has no policy.
    Result<std::optional<std::uint64_t>> make_room();

    /// As in <streamfile/maintenance.hpp>.
    Result<void> set_policy(const PolicyChange& change);
    Result<void> apply();
    Result<void> compact(const Progress& progress);

    /// All that this handle has freed.
    [[nodiscard]] Amount freed();

    /// As `Handle::run_due_work`.
    Instant run_due_work();
    void close();

private:
    /// The right to work on the file.
    struct Turn {
        std::unique_lock<std::mutex> lock;
        std::shared_ptr<Log> log;
        HeldClaim claim;
    };

    // janitor.cpp: the work.
    Result<Turn> take_turn(std::chrono::milliseconds timeout);
    Result<void> raise_floors(Log& log, Occasion occasion = Occasion::routine);
    Result<void> sweep_freed(Log& log, std::uint64_t least_bytes);
    Result<void> sweep_all(Log& log);
    Result<void> free_all(Log& log);
    Result<void> pass(Log& log);
    Result<void> compact_if_due(Log& log);

    // janitor_schedule.cpp: when it is done.
    void schedule_pass();
    void schedule(Instant due);
    void run();
    void schedule_after_plan(const Log& log);
    /// Makes a pass if it is this handle's turn, and tells the monitor how it went.
    void try_pass();

    LiveLog& live_;
    Writer& writer_;

    // Guarded by the turn.
    std::mutex work_mutex_;
    /// The salt of the file that the four below are about.
    std::uint64_t salt_ = 0;
    /// Where the log ended before the last pass that worked.
    Offset passed_end_{};
    /// Where floors were raised since the last sweep, and by how much.
    std::vector<Extent> unswept_;
    std::uint64_t unswept_bytes_ = 0;
    bool has_swept_all_ = false;
    std::uint64_t swept_bytes_ = 0;
    /// As of the last plan.
    std::optional<Timestamp> next_expiry_;
    Amount freed_;
    /// After compaction has failed.
    Instant compact_not_before_;

    std::atomic<bool> is_nudged_{false};
    std::atomic<bool> has_committed_{false};
    std::atomic<bool> is_closing_{false};
    /// From a nudge to its pass.
    std::atomic<std::chrono::nanoseconds> pause_{std::chrono::seconds{1}};
    std::mutex schedule_mutex_;
    std::condition_variable rescheduled_;
    Instant due_ = Instant::max();
    std::thread thread_;
};

}  // namespace streamfile::detail
