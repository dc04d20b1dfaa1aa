#include "engine/write/write_queue.hpp"

#include "engine/catalog/policies.hpp"

namespace streamfile::detail {
namespace {

void wake_if_due_sooner(Alarm& alarm, Instant due) {
    if (due >= alarm.wakes_at) return;
    alarm.wakes_at = due;
    alarm.condition.notify_one();
}

}  // namespace

WriteQueue::WriteQueue(std::shared_ptr<LiveLog> live)
    : log(live->current()),
      backlog(live->options().idempotency_window),
      schedule(live->options().sync_interval),
      has_policies(log->inspect(detail::has_policies)),
      live_(std::move(live)),
      clock_(live_->clock()) {}

void WriteQueue::apply(WriterEvent event) {
    const std::optional<WriterState> next = next_state(state_, event);
    SF_ASSERT(next.has_value());
    const bool had_leader = has_leader(state_);
    state_ = next.value_or(state_);
    // The backlog's sequences were assigned under the write lock. Once the lock is released another
    // handle may assign the same ones, so the backlog must be empty by then.
    SF_ASSERT(backlog.empty() || (has_write_lock(state_) && state_ != WriterState::exclusive));
    // In `yielding` the handle must release the write lock, but has no leader to do so. A thread
    // becomes the leader when it needs a draft written, so with an empty backlog the lock would
    // never be released. A spoiled backlog may be empty, because `Writer::append` then becomes the
    // leader at once.
    SF_ASSERT(state_ != WriterState::yielding || !backlog.empty() || backlog.is_spoiled());
    if (had_leader && !has_leader(state_)) progressed.notify_all();
}

bool WriteQueue::has_background_backlog() const {
    return has_threads() && backlog.has_submitted();
}

Instant WriteQueue::writing_due() const {
    // While there is a leader, the writing thread has nothing to do, because the leader does any
    // work that falls due. The leader calls `wake_threads` when it has finished.
    if (has_leader(state_)) return Instant::max();
    if (has_background_backlog()) return Instant::min();
    const bool has_idle_lock = has_write_lock(state_) && lock_keepers == 0;
    return std::min(schedule.slot_due(), has_idle_lock ? keep_lock_until : Instant::max());
}

Instant WriteQueue::syncing_due() const {
    // The syncing thread delivers log lines, so it is due at once if any are queued. The writing
    // thread cannot deliver them, because a log sink that commits could then wait for the very
    // thread that it runs on.
    return live_->monitor().has_queued() ? Instant::min() : schedule.sync_due();
}

void WriteQueue::wake_threads() {
    wake_if_due_sooner(writing_alarm, writing_due());
    wake_if_due_sooner(syncing_alarm, syncing_due());
}

Result<void> WriteQueue::sync_written() {
    return unlocked([synced = log, end = schedule.written()] { return synced->sync_through(end); });
}

void WriteQueue::schedule_record() {
    if (!schedule.has_written()) return;
    schedule.write_slot_soon(now());
    wake_threads();
}

}  // namespace streamfile::detail
