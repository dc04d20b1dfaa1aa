#include "engine/write/leader.hpp"

#include "engine/log/lookup.hpp"
#include "engine/write/checkpoint.hpp"
#include "engine/write/commit_limits.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

/// Whether admitting commits needs the catalog's doubt, or its count of keys, to be exact.
bool needs_exact_sums(const Log& log) {
    return log.inspect([&](const Catalog& catalog) {
        return catalog.doubt().sequences > 0 ||
               catalog.sums().keys_in_use + catalog.partial_key_count() + limits::keys_in_file / 2 >
                   key_limit(log);
    });
}

/// Tells the handle's monitor how the write of a slot went.
void note_recording(WriteQueue& queue, const Result<void>& recorded) SF_REQUIRES(queue.mutex) {
    // A full disk is not reported here, because commits already report it with `no_space`. A slot
    // is written again after the next commit that succeeds.
    if (!recorded && recorded.error().code == ErrorCode::no_space) return;
    queue.live().monitor().note(Activity::recording_syncs, recorded);
    queue.wake_threads();
}

}  // namespace

Result<void> Leader::acquire(WriteQueue& queue, std::chrono::milliseconds timeout) {
    queue.apply(WriterEvent::start_locking);
    std::shared_ptr<Log> log;
    Result<void> acquired = queue.unlocked([&]() -> Result<void> {
        log = SF_TRY(write_lock_.acquire(timeout));
        if (needs_exact_sums(*log)) SF_TRY(complete_keys(*log));
        return appender_.restart(log);
    });
    if (!acquired) {
        write_lock_.release();
        queue.apply(WriterEvent::lock_failed);
        queue.wake_threads();
        return acquired;
    }
    if (queue.log != log) queue.schedule.note_new_file(queue.log->durable());
    queue.log = log;
    queue.backlog.restart(*log);
    queue.limits.restart(*log);
    queue.has_policies.store(queue.limits.has_policies(), std::memory_order_relaxed);
    // Do not call `wake_threads` here. The writing thread would see that the write lock is held
    // with nothing to write, and would release it before the caller has used it.
    queue.apply(WriterEvent::lock_taken);
    return {};
}

void Leader::release(WriteQueue& queue) {
    appender_.wake_watches();
    write_lock_.release();
    queue.apply(WriterEvent::release);
    queue.wake_threads();
}

void Leader::write(WriteQueue& queue, std::uint64_t goal) {
    queue.apply(WriterEvent::start_writing);
    const Result<Instant> ended = write_drafts(queue, goal);
    if (!ended) {
        fail_backlog(queue, ended.error());
        return release(queue);
    }
    step_down(queue, *ended);
}

void Leader::step_down(WriteQueue& queue, Instant now) {
    SF_ASSERT(appender_.is_idle());
    // With nothing left to write, the handle keeps the write lock only if more commits are expected
    // soon, and it has a background thread to release the lock should none come.
    const bool expects_commits =
        queue.state() != WriterState::finishing &&
        (queue.lock_keepers > 0 || (queue.has_threads() && now < queue.keep_lock_until));
    if (queue.backlog.empty() && !expects_commits) return release(queue);
    queue.apply(WriterEvent::step_down);
    queue.wake_threads();
}

Result<void> Leader::bypass(WriteQueue& queue, const Record& record, Sequence sequence,
                            Instant now) {
    SF_ASSERT(queue.backlog.empty());
    queue.apply(WriterEvent::start_bypass);
    const Offset start = appender_.end();
    Result<void> written =
        queue.unlocked([&] { return appender_.write_short(record, sequence, is_mapped_); });
    if (written) [[likely]] {
        queue.schedule.note_written(appender_.end(), now);
        should_yield(queue, now) ? release(queue) : step_down(queue, now);
        return written;
    }
    const Result<void> cut = queue.unlocked([&] { return appender_.undo_failed_writes(); });
    // A write that reported failure may have landed all the same.
    if (!cut || written_end() > start) written.error().code = ErrorCode::outcome_unknown;
    release(queue);
    return written;
}

Result<Instant> Leader::write_drafts(WriteQueue& queue, std::uint64_t goal) {
    Log& log = *queue.log;
    while (true) {
        if (queue.backlog.is_spoiled()) return tl::unexpected(WriteQueue::out_of_memory());
        const Instant now = queue.now();
        if (should_yield(queue, now)) queue.apply(WriterEvent::must_yield);

        Draft* draft = queue.backlog.first_unstarted();
        if (draft != nullptr && draft->status->number > goal) draft = nullptr;
        // Slots and checkpoints are written only while no frame is outstanding.
        const bool is_idle = appender_.is_idle();
        const bool must_write_slot = queue.schedule.slot_due() <= now;
        const bool must_checkpoint = draft != nullptr && is_checkpoint_due(appender_);
        const bool may_checkpoint =
            draft != nullptr && write_lock_.is_followed() && is_interim_checkpoint_due(log);

        Result<void> stepped;
        if (is_idle && must_write_slot) {
            queue.schedule.note_slot_write_started();
            stepped = queue.unlocked([&] { return log.write_synced_mark(false); });
            note_recording(queue, stepped);
        } else if (is_idle && (must_checkpoint || may_checkpoint)) {
            const Coverage coverage = must_checkpoint ? Coverage::changes : Coverage::interim;
            stepped = queue.unlocked([&] { return write_checkpoint(appender_, coverage); });
            if (log.own_catalog().runs()) queue.has_runs.store(true, std::memory_order_relaxed);
            // Have this checkpoint synced now, in the background. The next `write_checkpoint` needs
            // it to be durable, and would otherwise have to wait for a sync.
            if (must_checkpoint) queue.schedule.note_written_urgently(written_end(), now);
            queue.wake_threads();
        } else if (draft != nullptr &&
                   (is_idle || (!must_write_slot && !must_checkpoint && appender_.has_room() &&
                                draft->size_bytes() >= log.tuning().bulk_bytes))) {
            SF_TRY(log.check_no_failed_sync());
            queue.backlog.start_next();
            stepped = queue.unlocked([&] { return appender_.start(*draft, is_mapped_); });
        } else if (!is_idle) {
            stepped = queue.unlocked([&] { return appender_.wait(); });
        } else {
            return now;
        }
        finish_written_drafts(queue, now);
        SF_TRY(stepped);
    }
}

void Leader::finish_written_drafts(WriteQueue& queue, Instant now) {
    const Offset end = written_end();
    Backlog& backlog = queue.backlog;
    while (backlog.has_started() && backlog.front().end.value_or(end + 1) <= end) {
        const Draft& draft = backlog.front();
        SF_ASSERT(!draft.status->is_finished());
        draft.status->end = draft.end;
        draft.status->log = queue.log;
        queue.schedule.note_written(draft, draft.end.value_or(end), now);
        queue.wake_threads();
        backlog.pop_front();
        queue.progressed.notify_all();
    }
}

void Leader::fail_backlog(WriteQueue& queue, const Error& error) {
    queue.apply(WriterEvent::must_yield);
    const Result<void> cut = queue.unlocked([&] { return appender_.undo_failed_writes(); });
    const Offset end = written_end();
    Backlog& backlog = queue.backlog;
    const std::uint64_t first_number = backlog.empty() ? 0 : backlog.front().status->number;
    for (; !backlog.empty(); backlog.pop_front()) {
        const Draft& draft = backlog.front();
        SF_ASSERT(!draft.status->is_finished());
        // A write that reported failure may have landed all the same.
        const bool may_have_landed = draft.end && (!cut || *draft.end <= end);
        const Error failure{may_have_landed ? ErrorCode::outcome_unknown : error.code,
                            error.message};
        draft.status->error = failure;
        if (draft.is_submitted) queue.submit_failures.add(failure, first_number);
    }
}

void Leader::lock_and_write_slot(WriteQueue& queue) {
    queue.schedule.note_slot_write_started();
    const Result<void> acquired = acquire(queue, std::chrono::milliseconds{0});
    if (acquired) {
        queue.schedule.write_slot_at(queue.now());
        return write(queue, all_drafts);
    }
    // If another handle has the write lock, it may already have written a slot which says that our
    // frames are synced. Read the slots again, and schedule another try only if they do not say so.
    const Result<void> looked = acquired.error().code == ErrorCode::timeout
                                    ? queue.unlocked([log = queue.log] { return log->catch_up(); })
                                    : acquired;
    if (looked && queue.log->slot().synced.offset < queue.schedule.written()) {
        return queue.schedule_record();
    }
    note_recording(queue, looked);
}

Result<void> Leader::run_exclusively(WriteQueue& queue, const Work& work) {
    queue.apply(WriterEvent::start_exclusive);
    appender_.wake_watches();
    const Offset before = appender_.end();
    Result<void> done = queue.unlocked([&] { return work(appender_); });
    // `undo_failed_writes` cuts off what the failed work left half written. If that fails too, the
    // next holder of the lock finds a torn tail and cuts it off.
    if (!done) static_cast<void>(queue.unlocked([&] { return appender_.undo_failed_writes(); }));
    if (queue.log->own_catalog().runs()) queue.has_runs.store(true, std::memory_order_relaxed);
    if (written_end() != before) queue.schedule.note_written_urgently(written_end(), queue.now());
    // The write lock is always released, because the work may have changed policies or floors. The
    // backlog and the byte limits learn of those changes only when `acquire` next takes the lock.
    release(queue);
    return done;
}

Result<void> Leader::write_closing_checkpoint(WriteQueue& queue) {
    queue.apply(WriterEvent::start_exclusive);
    Log& log = *queue.log;
    Result<void> written = queue.unlocked([&]() -> Result<void> {
        // If the checkpoint fails, as on a full disk, the file is still trimmed and synced.
        const Catalog& catalog = log.own_catalog();
        if (catalog.checkpoint().end < catalog.end().offset &&
            !write_checkpoint(appender_, Coverage::closing)) {
            SF_TRY(appender_.undo_failed_writes());
        }
        SF_TRY(appender_.trim());
        SF_TRY(log.sync_through(log.end()));
        return log.write_synced_mark(true);
    });
    release(queue);
    return written;
}

void Leader::release_unused(WriteQueue& queue) {
    queue.apply(WriterEvent::start_exclusive);
    release(queue);
}

}  // namespace streamfile::detail
