#include "engine/log/rules.hpp"
#include "engine/retention/retention_worker.hpp"
#include "engine/threads/background_thread.hpp"
#include "engine/threads/interruption.hpp"

namespace streamfile::detail {
namespace {

/// If the file has a `max_age`, even an idle handle applies retention at least this often, to learn
/// of records and policies that other handles have written. Only slow planning (see `pause_`) or a
/// test's `Tuning` makes the interval longer.
constexpr std::chrono::minutes longest_age_check_interval{1};
/// After a pass, the next one waits for this share of the time that it took, up to `longest_rest`.
/// Other threads and processes that wait to do such work then get their turn.
constexpr int rest_share = 16;
constexpr std::chrono::nanoseconds longest_rest = std::chrono::milliseconds{50};

}  // namespace

Result<void> RetentionWorker::schedule_age_check(Log& log) {
    const std::optional<std::chrono::milliseconds> age = SF_TRY(shortest_age(log));
    if (!age) return {};
    const std::chrono::nanoseconds interval =
        std::min<std::chrono::nanoseconds>(*age / age_shares, longest_age_check_interval);
    const std::chrono::nanoseconds shortest = log.tuning().shortest_age_check_interval;
    schedule(after(live_.clock().now(), std::max({interval, shortest, pause_.load()})));
    return {};
}

Result<void> RetentionWorker::schedule_after_plan(Log& log) {
    Clock& clock = live_.clock();
    if (const Timestamp expiry = next_expiry_; expiry != Timestamp::max()) {
        schedule(after(clock.now(), std::max(expiry - clock.wall(), pause_.load())));
    }
    return schedule_age_check(log);
}

void RetentionWorker::schedule_pass() {
    is_pass_requested_ = true;
    schedule(after(live_.clock().now(), pause_));
}

void RetentionWorker::schedule(Instant due) {
    const Lock lock{schedule_mutex_};
    due = std::max(due, rest_end_);
    if (due < due_) {
        due_ = due;
        rescheduled_.notify_one();
    }
    if (thread_.joinable() || is_closing_ || !live_.environment().threads) return;
    Result<std::thread> thread = start_background_thread([this] { run(); });
    if (thread) {
        thread_ = *std::move(thread);
    } else {
        // The thread could not be started. Clear the flag, so that the next commit's `request_pass`
        // tries to start it again.
        is_pass_requested_ = false;
        live_.monitor().note(Activity::retention, tl::unexpected(thread.error()));
    }
}

void RetentionWorker::run() {
    const Lock lock{schedule_mutex_};
    while (!is_closing_) {
        rescheduled_.wait(schedule_mutex_, due_);
        const Unlock unlock{schedule_mutex_};
        run_due_work();
    }
}

Instant RetentionWorker::run_due_work() {
    const Lock lock{schedule_mutex_};
    if (is_closing_) return Instant::max();
    const Instant start = live_.clock().now();
    if (due_ > start) return due_;
    due_ = Instant::max();
    is_pass_requested_ = false;
    {
        const Unlock unlock{schedule_mutex_};
        try_pass();
        live_.monitor().deliver();
    }
    if (!live_.environment().threads) return due_;
    const Instant end = live_.clock().now();
    rest_end_ = end + std::min((end - start) / rest_share, longest_rest);
    due_ = std::max(due_, rest_end_);
    return due_;
}

void RetentionWorker::try_pass() {
    Result<void> passed;
    try {
        writer_.drain();
        bool is_claimed_by_other = false;
        {
            const Lock lock{work_mutex_};
            const Result<ClaimedLog> claimed = claim_log({});
            is_claimed_by_other = !claimed && claimed.error().code == ErrorCode::timeout;
            passed = claimed ? pass(*claimed->log) : tl::unexpected(claimed.error());
        }
        // Another handle is running retention. That is not a failure, so just try again later.
        if (is_claimed_by_other) return schedule_pass();
    } catch (const std::bad_alloc&) {
        passed = tl::unexpected(Error{ErrorCode::io, "out of memory"});
    }
    // Only the last pass, in `close`, can be interrupted. That says nothing about the file's
    // health.
    if (!passed && !check_interruption()) return;
    live_.monitor().note(Activity::retention, passed);
    if (!passed && passed.error().code != ErrorCode::not_found &&
        live_.current()->check_no_failed_sync()) {
        schedule_pass();
    }
}

void RetentionWorker::close() {
    std::thread thread;
    {
        const Lock lock{schedule_mutex_};
        if (is_closing_.exchange(true)) return;
        rescheduled_.notify_one();
        thread = std::move(thread_);
    }
    if (thread.joinable()) thread.join();
    // Without this last pass, retention would never run on a file that only short-lived programs
    // write.
    if (has_committed_ && writer_.needs_passes()) try_pass();
}

}  // namespace streamfile::detail
