#include "engine/write/write_lock.hpp"

#include <streamfile/duration.hpp>

#include "engine/share/registration.hpp"
#include "engine/threads/interruption.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

using namespace std::chrono_literals;

/// A handle may keep the write lock for one turn even if another handle is waiting for it. The
/// writers that wait share `round_time`, within these bounds on a turn.
constexpr std::chrono::nanoseconds round_time = 96ms;
constexpr std::chrono::nanoseconds shortest_turn = 1ms;
constexpr std::chrono::nanoseconds longest_turn = 4ms;
/// Once a handle has had its turn, it checks at this interval whether another handle is waiting.
constexpr auto look_interval = 100us;
/// A handle that has yielded the lock waits up to this long before it takes the lock again, so that
/// the waiting handle finds it free.
constexpr auto yield_time = 1ms;
// The holder of the lock may not know of the queue. So the first writer in it, and any that is not
// in it, polls for the lock with pauses between these bounds. A blocking wait could be timed out
// only with a signal, and signals belong to the program that embeds the library.
constexpr std::chrono::nanoseconds min_pause = 50us;
constexpr std::chrono::nanoseconds max_pause = 2ms;
/// The others in the queue try the lock if nothing was announced for this long, since the holder or
/// the writer that it called may have died.
constexpr std::chrono::nanoseconds stall_time = 25ms;
/// A writer that has waited this long gives the file a `SharedPage`, so as to have a queue. One
/// that has made only a few commits does not, and so leaves no lock file behind.
constexpr auto queue_after = 2 * longest_turn;
constexpr std::uint64_t steps_before_queue = 32;
/// A writer outside the queue would hardly ever find the lock free. So one called writer in this
/// many leaves it free for `yield_time`. In format 1 such writers are common, since release 1.0 is
/// one.
constexpr std::uint32_t gap_interval = 32;
constexpr std::uint32_t gap_interval_in_format_1 = 2;
constexpr auto page_renewal_interval = 20ms;

}  // namespace

void WriteLock::renew_page(Instant now) {
    if (now < next_renewal_) return;
    next_renewal_ = now + page_renewal_interval;
    page_ = live_.page_finder().find(false);
}

std::size_t WriteLock::look_at_page() {
    log_->announce_on(page_);
    const std::size_t waiting = page_ ? queue_length(*page_) : 0;
    is_followed_ = waiting > 0 || (page_ && has_armed_followers(*page_));
    return waiting;
}

Result<bool> WriteLock::sleep_in_queue(const QueuePlace& place, Instant poll_at, Instant deadline) {
    Clock& clock = log_->clock();
    const bool is_first = place.is_first();
    const FrameId before = page_->layout().announced.load();
    if (!SF_TRY(place.sleep(std::min(is_first ? poll_at : clock.now() + stall_time, deadline)))) {
        return is_first || page_->layout().announced.load() == before;
    }
    const bool is_old = log_->header().format == Format::one;
    if (place.ticket() % (is_old ? gap_interval_in_format_1 : gap_interval) == 0 &&
        gap_ticket_ != place.ticket() && !SF_TRY(log_->file().is_locked())) {
        gap_ticket_ = place.ticket();
        clock.sleep_until(std::min(clock.now() + yield_time, deadline));
    }
    return true;
}

Result<void> WriteLock::wait_for_lock(std::chrono::milliseconds timeout, bool lets_others_first) {
    File& file = log_->file();
    Clock& clock = log_->clock();
    const Instant start = clock.now();
    const Instant deadline = after(start, saturated(timeout));
    std::optional<QueuePlace> place;
    bool may_create_page = steps_ >= steps_before_queue;
    bool has_caught_up = true;
    for (bool may_try = !lets_others_first;;) {
        const Instant now = clock.now();
        if (!page_) renew_page(now);
        if (!page_ && now - start >= queue_after && std::exchange(may_create_page, false)) {
            page_ = live_.page_finder().find(true);
        }
        if (page_ && !place) place.emplace(page_);
        if ((may_try || now >= deadline) && SF_TRY(file.try_lock())) return {};
        if (now >= deadline) break;
        SF_TRY(check_interruption());
        const Instant poll_at = now + std::clamp((now - start) / 16, min_pause, max_pause);
        if (!place) {
            clock.sleep_until(poll_at);
            may_try = may_try || clock.now() >= not_before_ || !SF_TRY(file.lock_wanted());
            continue;
        }
        // A writer that has moved up to the front reads most of what it has missed while the holder
        // still writes.
        if (!place->is_first()) {
            has_caught_up = false;
        } else if (!std::exchange(has_caught_up, true)) {
            SF_TRY(log_->catch_up());
        }
        may_try = SF_TRY(sleep_in_queue(*place, std::max(poll_at, not_before_), deadline));
    }
    return fail(
        ErrorCode::timeout,
        "another process has kept the write lock of {} for {} ms; see whether it is stopped",
        log_->path().native(), timeout.count());
}

Result<void> WriteLock::lock_current_log(std::chrono::milliseconds timeout) {
    File& file = log_->file();
    Clock& clock = log_->clock();
    const Instant start = clock.now();
    renew_page(start);
    const bool lets_others_first = std::exchange(is_yielding_, false) && start < not_before_;
    if (lets_others_first || !SF_TRY(file.try_lock())) {
        SF_TRY(file.want_lock(true));
        const Result<void> taken = wait_for_lock(timeout, lets_others_first);
        has_lock_ = taken.has_value();
        SF_TRY(file.want_lock(false));
        SF_TRY(taken);
    }
    has_lock_ = true;
    // The path is checked before `begin_writing`. If another file was copied over ours, its frames
    // would look like a torn tail, and `begin_writing` would cut them off.
    SF_TRY(log_->check_path());
    SF_TRY(log_->begin_writing(false));
    const auto sharers = static_cast<std::int64_t>(look_at_page() + 1);
    // The call finds the lock taken, and tells that writer that it is next.
    if (sharers > 1) call_next_writer(*page_);
    next_look_ = clock.now() + std::clamp(round_time / sharers, shortest_turn, longest_turn);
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
    if (std::exchange(has_lock_, false) && page_) call_next_writer(*page_);
    if (is_yielding_) not_before_ = log_->clock().now() + yield_time;
}

bool WriteLock::should_yield(Instant now) {
    ++steps_;
    if (is_yielding_ || now < next_look_) return is_yielding_;
    is_yielding_ = log_->file().lock_wanted().value_or(true);
    next_look_ = now + look_interval;
    if (now >= next_renewal_) {
        renew_page(now);
        look_at_page();
    }
    return is_yielding_;
}

}  // namespace streamfile::detail
