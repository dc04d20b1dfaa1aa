#include "runtime/file_broker/ownership.hpp"

#include "format/errors/try.hpp"
#include "format/file/entry.hpp"
#include "runtime/file_broker/committer.hpp"
#include "runtime/file_broker/loss.hpp"
#include "runtime/persistence/pattern_search.hpp"

namespace streamfile::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto shortest_pause = 10ms;
constexpr auto longest_pause = 1000ms;
/// The window of suspects holds at most this many messages beyond `max_in_flight`.
constexpr std::size_t window_margin = 4096;
/// The most that a copy takes in the file beyond the bytes of its original.
constexpr std::size_t copy_margin_bytes = 1024;

bool is_transient(const Error& error) {
    return error.code == ErrorCode::no_space || error.code == ErrorCode::timeout ||
           error.code == ErrorCode::io;
}

}  // namespace

Ownership::Ownership(Parts parts)
    : Task({Role::upkeep}),
      file_(std::move(parts.file)),
      committer_(std::move(parts.committer)),
      locks_(std::move(parts.locks)),
      settings_(std::move(parts.settings)),
      status_(std::move(parts.status)),
      reader_(file_->store()) {
    status_->also_notify(shared_wakeup());
}

Result<void> Ownership::start() {
    const Lock lock{lock_mutex_};
    has_lock_ = !locks_ || SF_TRY(locks_->try_lock(status_->name()));
    if (!has_lock_) {
        status_->log(LogLevel::info, "standing by: another app runs this subscription");
    } else if (const Result<void> owned = become_owner(); !owned) {
        note_commit(owned);
    }
    return {};
}

void Ownership::try_take_over() {
    const Lock lock{lock_mutex_};
    if (is_closed_ || !is_standby()) return;
    const Result<bool> locked = locks_->try_lock(status_->name());
    if (!locked) return status_->fail(locked.error());
    if (!*locked) return;
    status_->log(LogLevel::info, "taking over");
    has_lock_ = true;
    wakeup().notify();
}

Result<void> Ownership::become_owner() {
    SF_ASSERT(has_lock_ && !is_owner_);
    const auto take = [&] {
        ledger_ = std::make_unique<Ledger>(*file_, settings_, [this](Ledger::Urgency urgency) {
            committer_->request(weak_from_this(), urgency);
        });
        return ledger_->take_ownership(*status_);
    };
    Result<void> owned = take();
    // If the previous owner was killed, its last commit can land after the subscription's lock is
    // free, and make the commit in `take_ownership` fail with `conflict`. So try once more.
    if (!owned && owned.error().code == ErrorCode::conflict) owned = take();
    SF_TRY(owned);
    const std::size_t in_flight = std::min(settings_.max_in_flight(), SIZE_MAX - window_margin);
    suspects_ = SF_TRY(Suspects::load(*file_, *ledger_, window_margin + in_flight));
    is_owner_ = true;
    status_->run();
    return {};
}

Step Ownership::step(Instant now, std::size_t limit) {
    if (!has_lock_ || is_broken_) return {};
    Step step;
    if (!is_owner_ || status_->state() == SubscriptionState::paused) {
        if (!try_again(now)) return {0, try_again_at_};
        ++step.work;
    }
    if (status_->is_halted()) return step;
    const std::size_t fired = fire_retries(now, limit);
    if (fired == 0) reader_.rest();
    return step += {fired, ledger_->next_deadline()};
}

bool Ownership::try_again(Instant now) {
    if (now < try_again_at_) return false;
    const Lock lock{lock_mutex_};
    if (is_closed_) {
        try_again_at_ = Instant::max();
        return false;
    }
    note_commit(is_owner_ ? ledger_->commit() : become_owner());
    const bool runs = status_->state() == SubscriptionState::running;
    pause_ = runs ? 0ms : std::clamp(pause_ * 2, shortest_pause, longest_pause);
    try_again_at_ = now + pause_;
    return runs;
}

std::size_t Ownership::fire_retries(Instant now, std::size_t limit) {
    std::size_t fired = 0;
    for (; fired < limit && (!ledger_->is_full() || commit()); ++fired) {
        Result<std::optional<RetrySchedule::Due>> popped = ledger_->pop_due(now);
        if (!popped) status_->fail(file_->classify(popped.error()));
        if (!popped || !*popped) break;
        RetrySchedule::Due& due = **popped;
        const Result<Record> record =
            due.record ? due.record->view() : reader_.read(due.key, due.retry.sequence);
        if (!record && !skip_loss_or_fail(record.error(), 1, settings_, *file_, *status_)) break;
        if (!record || has_room_for_copy(*record)) {
            ledger_->fire(due, record ? &*record : nullptr);
            continue;
        }
        const Lock lock{uncopied_mutex_};
        uncopied_.push_back(std::move(due));
        has_uncopied_ = true;
        status_->wakeup()->notify();
    }
    return fired;
}

bool Ownership::has_room_for_copy(const Record& record, std::size_t earlier_bytes) const {
    const std::size_t bytes =
        earlier_bytes + ledger_->uncommitted_bytes() + size_bytes(record) + copy_margin_bytes;
    // The commit of the copy has to read the same pages, and reports the error if it lasts.
    return file_->handle().has_room(ledger_->copy_key(record), bytes).value_or(true);
}

std::optional<RetrySchedule::Due> Ownership::take_uncopied() {
    const Lock lock{uncopied_mutex_};
    if (uncopied_.empty()) return std::nullopt;
    std::optional<RetrySchedule::Due> due = std::move(uncopied_.front());
    uncopied_.pop_front();
    has_uncopied_ = !uncopied_.empty();
    return due;
}

void Ownership::run() {
    const bool was_paused = status_->state() == SubscriptionState::paused;
    status_->run();
    // The committer has dropped the requests that came during the pause.
    if (was_paused) committer_->request(weak_from_this(), Ledger::Urgency::now);
}

bool Ownership::note_commit(const Result<void>& committed) {
    if (committed) {
        if (!awaits_rerun_) run();
        return true;
    }
    Error error = file_->classify(committed.error());
    if (is_transient(error) && !status_->is_over()) {
        status_->pause(error);
        return false;
    }
    if (error.code == ErrorCode::conflict) {
        error.message =
            "another process has taken it over, which can happen when the file's "
            ".lock is deleted while in use";
    }
    if (!is_broken_.exchange(true)) status_->fail(error);
    return false;
}

Result<std::optional<std::uint64_t>> Ownership::idle_mark() const {
    if (!is_standby()) {
        const bool is_idle = status_->state() == SubscriptionState::running && has_read_to_the_end_;
        return is_idle ? ledger_->idle_mark() : std::nullopt;
    }
    // A standby has no ledger, so it goes by what the owner has stored. The pin of a key reaches
    // its end only when every record is settled and no retry is waiting.
    Handle& handle = file_->handle();
    if (!is_pattern(settings_.key)) {
        const auto pin = SF_TRY(handle.entry(pin_name(settings_.key, status_->name())));
        return pin ? std::optional{decode_pin(*pin)} : std::nullopt;
    }
    const auto stored = SF_TRY(StoredSubscription::find(handle, status_->name()));
    if (!stored ||
        SF_TRY(handle.has_entries(entry_prefix(EntryKind::retry_page, stored->entry.id)))) {
        return std::nullopt;
    }
    return stored->entry.serial;
}

Result<bool> Ownership::was_done_at(std::uint64_t mark) const {
    Handle& handle = file_->handle();
    if (!is_standby() && !has_read_to_the_end_) return false;
    if (!is_pattern(settings_.key)) return mark >= SF_TRY(handle.range(settings_.key)).next;
    const auto find = [&] { return StoredSubscription::find(handle, status_->name()); };
    const std::optional<StoredSubscription> stored = SF_TRY(find());
    if (!stored || stored->entry.serial != mark || SF_TRY(count_lag(*stored, 1)) > 0) return false;
    // The count may have seen later commits.
    const std::optional<StoredSubscription> later = SF_TRY(find());
    return later && later->entry.serial == mark;
}

Result<void> Ownership::close() {
    const Lock lock{lock_mutex_};
    if (std::exchange(is_closed_, true) || !is_owner_) return {};
    const bool leaves_suspects = suspects_->are_left();
    suspects_->close();
    ledger_->close(leaves_suspects);
    if (is_broken_) return {};
    const Result<void> committed = ledger_->commit();
    // Another app may take the subscription over from now on.
    is_broken_ = true;
    return committed.map_error([&](const Error& error) {
        return status_->named({file_->classify(error).code,
                               "its last messages will be delivered again: " + error.message});
    });
}

Result<void> Ownership::release() {
    const Lock lock{lock_mutex_};
    is_closed_ = true;
    return has_lock_.exchange(false) && locks_ ? locks_->unlock(status_->name()) : Result<void>{};
}

}  // namespace streamfile::detail
