#include "engine/write/write_lock.hpp"

#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

using namespace std::chrono_literals;

/// A handle may keep the write lock for this long even if another handle is waiting for it.
constexpr auto turn = 4ms;
/// Once a handle has held the write lock for a `turn`, it checks at this interval whether another
/// handle is waiting for the lock.
constexpr auto look_interval = 100us;
/// A handle that has yielded the lock waits up to this long before it takes the lock again, so that
/// the waiting handle finds it free.
constexpr auto yield_time = 1ms;
// A handle that waits for the write lock polls for it, with pauses between these bounds. A blocking
// wait could be timed out only with a signal, and signals belong to the program that embeds the
// library.
constexpr std::chrono::nanoseconds min_pause = 50us;
constexpr std::chrono::nanoseconds max_pause = 2ms;

}  // namespace

Result<void> WriteLock::wait_for_lock(std::chrono::milliseconds timeout) {
    Clock& clock = log_->clock();
    const Instant start = clock.now();
    while (!SF_TRY(log_->file().try_lock())) {
        const auto waited = clock.now() - start;
        if (std::chrono::floor<std::chrono::milliseconds>(waited) >= timeout) {
            return fail(ErrorCode::timeout,
                        "another process has kept the write lock of {} for {} ms; see whether it "
                        "is stopped",
                        log_->path().native(), timeout.count());
        }
        clock.sleep_until(clock.now() + std::clamp(waited / 16, min_pause, max_pause));
    }
    return {};
}

Result<void> WriteLock::lock_current_log(std::chrono::milliseconds timeout) {
    File& file = log_->file();
    Clock& clock = log_->clock();
    if (std::exchange(is_yielding_, false)) {
        while (clock.now() < not_before_ && SF_TRY(file.lock_wanted())) {
            clock.sleep_until(clock.now() + min_pause);
        }
    }
    if (!SF_TRY(file.try_lock())) {
        SF_TRY(file.want_lock(true));
        const Result<void> taken = wait_for_lock(timeout);
        SF_TRY(file.want_lock(false));
        SF_TRY(taken);
    }
    // The path is checked before `begin_writing`. If another file was copied over ours, its frames
    // would look like a torn tail, and `begin_writing` would cut them off.
    SF_TRY(log_->check_path());
    SF_TRY(log_->begin_writing(false));
    next_look_ = clock.now() + turn;
    return {};
}

Result<std::shared_ptr<Log>> WriteLock::acquire(std::chrono::milliseconds timeout) {
    while (true) {
        log_ = live_.current();
        SF_TRY(lock_current_log(timeout));
        if (!SF_TRY(live_.successor_of(*log_))) break;
        release();
    }
    if (log_->replacement() != Replacement::none) {
        // This file is the successor from a compaction whose rename may not be durable yet. Sync
        // the directory before committing to it. Otherwise a power cut could give the path back to
        // the old file, and the new commits would be lost.
        SF_TRY(live_.disk().sync_directory_of(live_.location()));
        SF_TRY(log_->write_replacement(Replacement::none));
    }
    return log_;
}

void WriteLock::release() {
    log_->end_writing();
    // If unlocking fails, this handle keeps the lock, which harms no data. Other handles then fail
    // with `timeout`, and the next `release` tries again.
    static_cast<void>(log_->file().unlock());
    if (is_yielding_) not_before_ = log_->clock().now() + yield_time;
}

bool WriteLock::should_yield(Instant now) {
    if (!is_yielding_ && now >= next_look_) {
        is_yielding_ = log_->file().lock_wanted().value_or(true);
        next_look_ = now + look_interval;
    }
    return is_yielding_;
}

}  // namespace streamfile::detail
