#include "engine/threads/background_thread.hpp"
#include "engine/write/writer.hpp"
#include "format/errors/try.hpp"

namespace streamfile::detail {
namespace {

using namespace std::chrono_literals;

/// A sync is recorded within 100 ms. Waiting part of that lets one slot tell of many syncs.
constexpr auto record_delay = 30ms;
constexpr std::chrono::milliseconds longest_interval = 24h;

}  // namespace

Result<void> Writer::start_threads() {
    if (!live_->environment().threads) return {};
    SF_TRY(start(leader_, &Writer::leading_due, &Writer::lead_if_due));
    return start(syncer_, &Writer::syncing_due, &Writer::sync_if_due);
}

Result<void> Writer::start(Worker& worker, Instant (Writer::*due)() const,
                           void (Writer::*work)(Lock&)) {
    if (worker.thread.joinable()) return {};
    worker.thread = SF_TRY(start_background_thread([this, &worker, due, work] {
        for (Lock lock{mutex_}; !is_stopping_;) {
            worker.wakes_at = (this->*due)();
            if (worker.wakes_at == Instant::max()) {
                worker.wanted.wait(lock);
            } else if (worker.wakes_at != Instant::min()) {
                worker.wanted.wait_until(lock, worker.wakes_at);
            }
            worker.wakes_at = Instant::min();
            (this->*work)(lock);
        }
    }));
    return {};
}

void Writer::stop_threads(Lock& lock) {
    is_stopping_ = true;
    leader_.wanted.notify_one();
    syncer_.wanted.notify_one();
    std::array threads{std::move(leader_.thread), std::move(syncer_.thread)};
    lock.unlock();
    for (std::thread& thread : threads) {
        if (thread.joinable()) thread.join();
    }
    lock.lock();
}

void Writer::wake_threads() {
    const auto wake = [](Worker& worker, Instant due) {
        if (due >= worker.wakes_at) return;
        worker.wakes_at = due;
        worker.wanted.notify_one();
    };
    wake(leader_, leading_due());
    wake(syncer_, syncing_due());
}

Instant Writer::run_due_work() {
    Lock lock{mutex_};
    if (is_closing_) return Instant::max();
    lead_if_due(lock);
    sync_if_due(lock);
    return std::min(leading_due(), syncing_due());
}

bool Writer::has_background_backlog() const {
    return live_->environment().threads && backlog_.has_submitted();
}

Instant Writer::leading_due() const {
    // Whoever leads does all that falls due, and wakes the threads on stepping down.
    if (has_leader_) return Instant::max();
    if (has_background_backlog()) return Instant::min();
    return hold_ == Hold::none ? record_due_ : std::min(record_due_, keep_lock_until_);
}

Instant Writer::syncing_due() const {
    // The syncer also delivers messages, since a sink that commits would wait for the leader.
    return live_->monitor().has_queued() ? Instant::min() : sync_due_;
}

void Writer::schedule_sync(const Draft& written, Instant now) {
    // The other half of the interval is for the sync itself. A durable commit that is waited for
    // is synced by its caller, and the syncer only follows up to have that recorded.
    std::chrono::nanoseconds delay = std::min(options_.sync_interval, longest_interval) / 2;
    if (written.is_durable) delay = written.is_submitted ? 0ms : record_delay;
    sync_due_ = std::min(sync_due_, after(now, delay));
    wake_threads();
}

void Writer::schedule_record() {
    if (written_ == Offset{0}) return;
    record_due_ = std::min(record_due_, clock_.now() + record_delay);
    wake_threads();
}

void Writer::note_recording(const Result<void>& recorded) {
    // Commits tell of a full disk, and the first that gets through has its sync recorded.
    if (!recorded && recorded.error().code == ErrorCode::no_space) return;
    live_->monitor().note(Activity::recording_syncs, recorded);
    wake_threads();
}

void Writer::lead_if_due(Lock& lock) {
    if (leading_due() > clock_.now()) return;
    if (hold_ != Hold::none) return lead(lock, all_drafts);

    // Only a slot is due. No waiting for the lock, which would hold up commits.
    record_due_ = Instant::max();
    const Result<void> acquired = acquire(lock, 0ms);
    if (acquired) {
        record_due_ = clock_.now();
        lead(lock, all_drafts);
        return;
    }
    // Whoever has the lock may record the sync in our place.
    const Result<void> looked = acquired.error().code == ErrorCode::timeout
                                    ? unlocked(lock, [log = log_] { return log->catch_up(); })
                                    : acquired;
    if (looked && log_->slot().synced.offset < written_) return schedule_record();
    note_recording(looked);
}

void Writer::sync_if_due(Lock& lock) {
    Monitor& monitor = live_->monitor();
    if (sync_due_ <= clock_.now()) {
        sync_due_ = Instant::max();
        // A failure also stays with the log, and fails every later commit, flush and close.
        const Result<void> synced = sync_written(lock);
        monitor.note(Activity::syncing, synced);
        if (synced) schedule_record();
    }
    if (!monitor.has_queued()) return;
    lock.unlock();
    monitor.deliver();
    lock.lock();
}

}  // namespace streamfile::detail
