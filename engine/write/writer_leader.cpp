#include "engine/write/checkpoint.hpp"
#include "engine/write/writer.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {

Result<void> Writer::acquire(Lock& lock, std::chrono::milliseconds timeout) {
    has_leader_ = true;
    std::shared_ptr<Log> log;
    Result<void> acquired = unlocked(lock, [&]() -> Result<void> {
        log = SF_TRY(write_lock_.acquire(timeout));
        return appender_.restart(log);
    });
    if (acquired) {
        // What was durable in a file is so in its successor. The rest a failed sync has taken.
        if (log_ != log && written_ != Offset{0}) {
            written_ = log_->durable() >= written_ ? first_frame_offset : Offset{max_number};
        }
        log_ = log;
        backlog_.restart(*log_);
        limits_.restart(*log_);
        has_policies_.store(limits_.has_policies(), std::memory_order_relaxed);
        hold_ = Hold::held;
    } else {
        write_lock_.release();
    }
    // On success the caller leads next, and wakes the threads then.
    has_leader_ = false;
    progressed_.notify_all();
    if (!acquired) wake_threads();
    return acquired;
}

void Writer::lead(Lock& lock, std::uint64_t goal) {
    has_leader_ = true;
    if (const Result<void> written = write_drafts(lock, goal); !written) {
        fail_backlog(lock, written.error());
    }
    // The lock is kept only if there is a thread to release it later.
    if (backlog_.empty() && (hold_ == Hold::leaving || !live_->environment().threads ||
                             clock_.now() >= keep_lock_until_)) {
        write_lock_.release();
        hold_ = Hold::none;
    }
    step_down();
}

void Writer::step_down() {
    has_leader_ = false;
    progressed_.notify_all();
    wake_threads();
}

Result<void> Writer::become_sole_leader(Lock& lock) {
    while (true) {
        if (is_closing_) return fail(ErrorCode::closed, "{} is closed", live_->path().native());
        SF_TRY(log_->check_no_failed_sync());
        if (has_leader_) {
            progressed_.wait(lock);
        } else if (hold_ == Hold::none) {
            SF_TRY(acquire(lock, options_.lock_timeout));
        } else if (hold_ == Hold::leaving || !backlog_.empty()) {
            lead(lock, all_drafts);
        } else {
            has_leader_ = true;
            return {};
        }
    }
}

Result<void> Writer::exclusively(const std::function<Result<void>(Appender&)>& work) {
    Lock lock{mutex_};
    if (!is_closing_) SF_TRY(start_threads());
    ++exclusive_count_;
    Result<void> done = become_sole_leader(lock);
    if (done) {
        const Offset before = appender_.end();
        done = unlocked(lock, [&] { return work(appender_); });
        if (!done) fail_backlog(lock, done.error());
        if (const Offset end = log_->own_catalog().end().offset; end != before) {
            written_ = end;
            sync_due_ = clock_.now();
        }
        // Taking the lock anew brings all else up to date with what the work has done.
        write_lock_.release();
        hold_ = Hold::none;
        has_leader_ = false;
    }
    --exclusive_count_;
    progressed_.notify_all();
    wake_threads();
    return done;
}

Result<void> Writer::write_drafts(Lock& lock, std::uint64_t goal) {
    while (true) {
        if (spoiled_) return tl::unexpected(*spoiled_);
        const Instant now = clock_.now();
        if (write_lock_.should_yield(now)) hold_ = Hold::leaving;

        Draft* draft = backlog_.waiting();
        if (draft != nullptr && draft->status->serial > goal) draft = nullptr;
        const bool is_idle = appender_.is_idle();
        const bool must_record = record_due_ <= now;
        const bool must_checkpoint = draft != nullptr && is_checkpoint_due(appender_);

        Result<void> stepped;
        if (is_idle && must_record) {
            record_due_ = Instant::max();
            stepped = unlocked(lock, [&] { return log_->record_sync(false); });
            note_recording(stepped);
        } else if (is_idle && must_checkpoint) {
            stepped = unlocked(lock, [&] { return write_checkpoint(appender_); });
            // So that the next checkpoint need not wait for this one to be synced.
            sync_due_ = now;
            written_ = log_->own_catalog().end().offset;
            wake_threads();
        } else if (draft != nullptr &&
                   (is_idle || (!must_record && !must_checkpoint && appender_.has_room() &&
                                draft->size_bytes() >= log_->tuning().bulk_bytes))) {
            SF_TRY(log_->check_no_failed_sync());
            backlog_.start_waiting();
            stepped = unlocked(lock, [&] { return appender_.start(*draft); });
        } else if (!is_idle) {
            stepped = unlocked(lock, [&] { return appender_.wait(); });
        } else {
            return {};
        }
        settle_written(now);
        SF_TRY(stepped);
    }
}

void Writer::settle_written(Instant now) {
    const Offset end = log_->own_catalog().end().offset;
    while (backlog_.has_started() && backlog_.front().end.value_or(end + 1) <= end) {
        const Draft& draft = backlog_.front();
        draft.status->end = draft.end;
        draft.status->log = log_;
        written_ = draft.end.value_or(end);
        schedule_sync(draft, now);
        backlog_.pop_front();
        progressed_.notify_all();
    }
}

void Writer::fail_backlog(Lock& lock, const Error& error) {
    hold_ = Hold::leaving;
    const Result<void> cut = unlocked(lock, [&] { return appender_.recover(); });
    const std::uint64_t first_serial = backlog_.empty() ? 0 : backlog_.front().status->serial;
    for (const Offset end = log_->own_catalog().end().offset; !backlog_.empty();) {
        const Draft& draft = backlog_.front();
        // A write that reported failure may have landed all the same.
        const bool may_have_landed = draft.end && (!cut || *draft.end <= end);
        draft.status->error = {may_have_landed ? ErrorCode::outcome_unknown : error.code,
                               error.message};
        if (draft.is_submitted) {
            if (!unflushed_failure_) unflushed_failure_ = draft.status->error;
            untold_failure_ = first_serial;
        }
        backlog_.pop_front();
    }
    spoiled_.reset();
}

}  // namespace streamfile::detail
