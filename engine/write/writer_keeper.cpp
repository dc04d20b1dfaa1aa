#include "engine/io/background_thread.hpp"
#include "engine/write/writer.hpp"
#include "format/try.hpp"

namespace streamfile::detail {
namespace {

using namespace std::chrono_literals;

/// A sync is recorded within 100 ms. Waiting part of that lets one slot tell of many syncs.
constexpr auto record_delay = 30ms;
constexpr std::chrono::milliseconds longest_interval = 24h;

}  // namespace

Result<void> Writer::start_threads(bool is_submitted) {
    if (!live_->environment().threads) return {};
    if (!keeper_thread_.joinable()) {
        keeper_thread_ = SF_TRY(start_background_thread([this] { run_keeper(); }));
    }
    if (is_submitted && !leader_thread_.joinable()) {
        leader_thread_ = SF_TRY(start_background_thread([this] { run_leader(); }));
    }
    return {};
}

void Writer::stop_threads(Lock& lock) {
    is_stopping_ = true;
    leader_wanted_.notify_one();
    keeper_wanted_.notify_one();
    std::array threads{std::move(leader_thread_), std::move(keeper_thread_)};
    lock.unlock();
    for (std::thread& thread : threads) {
        if (thread.joinable()) thread.join();
    }
    lock.lock();
}

void Writer::run_leader() {
    Lock lock{mutex_};
    while (!is_stopping_) {
        if (has_leader_ || backlog_.empty()) {
            leader_wanted_.wait(lock);
        } else {
            lead(lock, all_drafts);
        }
    }
}

void Writer::run_keeper() {
    Lock lock{mutex_};
    while (!is_stopping_) {
        keeper_wakes_at_ = next_due();
        if (keeper_wakes_at_ == Instant::max()) {
            keeper_wanted_.wait(lock);
        } else {
            keeper_wanted_.wait_until(lock, keeper_wakes_at_);
        }
        keeper_wakes_at_ = Instant::min();
        do_what_is_due(lock);
    }
}

Instant Writer::tend() {
    Lock lock{mutex_};
    if (is_closing_) return Instant::max();
    do_what_is_due(lock);
    return next_due();
}

Instant Writer::next_due() const {
    // All else is the leader's to do, who wakes the keeper on stepping down.
    if (has_leader_ || !backlog_.empty()) return sync_due_;
    return std::min({sync_due_, record_due_, hold_ == Hold::none ? sync_due_ : keep_lock_until_});
}

void Writer::wake_keeper() {
    if (const Instant due = next_due(); due < keeper_wakes_at_) {
        keeper_wakes_at_ = due;
        keeper_wanted_.notify_one();
    }
}

void Writer::schedule_sync(const Draft& written) {
    // The other half of the interval is for the sync itself. A durable commit that is waited for
    // is synced by its caller, and the keeper only follows up to have that recorded.
    std::chrono::nanoseconds delay = std::min(options_.sync_interval, longest_interval) / 2;
    if (written.is_durable) delay = written.is_submitted ? 0ms : record_delay;
    sync_due_ = std::min(sync_due_, after(clock_.now(), delay));
    wake_keeper();
}

void Writer::schedule_record() {
    if (written_ == Offset{0}) return;
    record_due_ = std::min(record_due_, clock_.now() + record_delay);
    wake_keeper();
}

void Writer::do_what_is_due(Lock& lock) {
    const auto is_due = [&](Instant due) { return due <= clock_.now(); };
    const auto is_free = [&] { return !has_leader_ && backlog_.empty(); };
    if (is_free() && hold_ == Hold::none && is_due(record_due_)) {
        record_due_ = Instant::max();
        // No waiting here, which would hold up commits and syncs.
        const Result<void> acquired = acquire(lock, 0ms);
        if (acquired) {
            record_due_ = clock_.now();
        } else if (acquired.error().code == ErrorCode::timeout &&
                   unlocked(lock, [log = log_] { return log->catch_up(); }) &&
                   log_->slot().synced.offset < written_) {
            schedule_record();
        }
    }
    is_keeper_syncing_ = is_due(sync_due_) && log_->durable() < written_;
    if (is_free() && hold_ != Hold::none &&
        (is_keeper_syncing_ || is_due(record_due_) || is_due(keep_lock_until_))) {
        lead(lock, 0);
    }
    if (is_due(sync_due_)) {
        sync_due_ = Instant::max();
        // A failure stays with the log, and fails every later commit, flush and close.
        if (sync_written(lock)) schedule_record();
    }
    is_keeper_syncing_ = false;
}

}  // namespace streamfile::detail
