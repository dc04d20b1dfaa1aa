#include "runtime/file_broker/durable_source.hpp"

#include <streamfile/subscriptions.hpp>

#include "format/errors/try.hpp"
#include "format/file/entry.hpp"
#include "format/text/time_text.hpp"
#include "runtime/delivery/retry_headers.hpp"
#include "runtime/file_broker/loss.hpp"
#include "runtime/persistence/lineage.hpp"

namespace streamfile::detail {
namespace {

using namespace std::chrono_literals;
using State = SubscriptionState;

/// How long an ack that appends no records waits, so that later acks can share its commit.
constexpr auto ack_delay = 10ms;
constexpr auto shortest_pause = 10ms;
constexpr auto longest_pause = 1000ms;

bool is_transient(const Error& error) {
    return error.code == ErrorCode::no_space || error.code == ErrorCode::timeout ||
           error.code == ErrorCode::io;
}

}  // namespace

DurableSource::DurableSource(std::shared_ptr<SharedFile> file, Settings settings,
                             std::shared_ptr<Status> status, std::optional<SubscriptionLock> lock)
    : file_(std::move(file)),
      settings_(std::move(settings)),
      status_(std::move(status)),
      lock_(std::move(lock)) {}

bool DurableSource::next(Delivery& delivery, bool alone) {
    if (status_->state() != State::running) return false;
    SF_ASSERT(ledger_);
    if (must_reposition_ && !reposition()) return false;
    if (recovering_ && !alone) return false;
    if (ledger_->is_full() && !commit()) return false;

    const bool found = read(delivery);
    const bool admitted = found && admit(delivery);
    if (found && !admitted) undelivered_ = delivery.record;
    if (alone && !undelivered_ && cursor_ >= suspect_until_) recovering_ = false;
    has_read_to_the_end_.store(!found, std::memory_order_release);
    if (!found && file_->is_ending()) file_->committer_wakeup()->notify();
    return admitted;
}

bool DurableSource::read(Delivery& delivery) {
    if (undelivered_) [[unlikely]] {
        delivery.record = *std::exchange(undelivered_, std::nullopt);
        return is_wanted(delivery);
    }
    while (true) {
        if (cursor_ < bookmark_.settled.end()) [[unlikely]] {
            const Sequence unsettled = bookmark_.settled.next_missing(cursor_);
            if (unsettled != cursor_ && !move_reader(unsettled)) return false;
        }
        const Result<std::optional<Record>> record = reader_->next();
        if (!record) [[unlikely]] {
            const Loss& loss = reader_->loss();
            if (!skip_loss_or_fail(record.error(), lost_record_count(loss), settings_, *file_,
                                   *status_))
                return false;
            if (loss.key.empty()) continue;
            ledger_->skip(cursor_, loss.last + 1);
            cursor_ = loss.last + 1;
            continue;
        }
        if (!*record) return false;
        delivery.record = **record;
        cursor_ = delivery.record.sequence + 1;
        ledger_->set_cursor(delivery.record.sequence);
        if (is_wanted(delivery)) return true;
        ledger_->skip(delivery.record.sequence, cursor_);
    }
}

bool DurableSource::is_wanted(Delivery& delivery) {
    delivery.attempt = 1;
    delivery.exhausted = false;
    const bool is_in_time = !is_before_start_time(delivery.record);
    if (delivery.record.extension.empty()) return is_in_time;
    const auto lineage = lineage_of(delivery.record);
    if (!lineage || lineage->kind == Lineage::Kind::dead_letter) return is_in_time;
    delivery.attempt = saturating_add(lineage->attempts, 1);
    if (lineage->kind == Lineage::Kind::open_copy) return is_in_time;
    // The record is a retry copy addressed to one subscription, `lineage->sender`. Deliver it if
    // that is this subscription and the copy is not spent, even if it is before the start time.
    return lineage->sender == ledger_->id() && !bookmark_.spent.contains(delivery.record.sequence);
}

bool DurableSource::is_before_start_time(const Record& record) {
    const std::optional<StartTime>& start = bookmark_.start_time;
    if (!start || record.sequence < start->first) [[likely]]
        return false;
    if (record.timestamp < start->time) return true;
    bookmark_.start_time.reset();
    ledger_->reach_start_time();
    return false;
}

bool DurableSource::admit(Delivery& delivery) {
    const Sequence sequence = delivery.record.sequence;
    if (sequence >= suspect_until_) [[likely]] {
        if (sequence < ledger_->committed_delivery_limit()) return true;
        ledger_->ask_for_delivery_limit();
        return commit() && sequence < ledger_->committed_delivery_limit();
    }
    const std::uint32_t charges = ledger_->charges(sequence);
    delivery.attempt = saturating_add(delivery.attempt, charges);
    if (charges > 0 &&
        delivery.attempt > settings_.policy.max_attempts.value_or(delivery.attempt)) {
        --delivery.attempt;
        delivery.exhausted = true;
        return true;
    }
    ledger_->charge(sequence);
    if (!commit()) return false;
    if (charges > 0) {
        retry_headers_ = copy_headers(delivery.record.headers, delivery.attempt - 1);
        delivery.record.headers = retry_headers_;
    }
    return true;
}

bool DurableSource::reposition() {
    if (!commit()) return false;
    must_reposition_ = false;
    undelivered_.reset();
    Result<Ledger::Bookmark> resumed = ledger_->resume();
    if (!resumed) {
        status_->fail(file_->classify(resumed.error()));
        return false;
    }
    bookmark_ = *std::move(resumed);
    if (bookmark_.start_time && bookmark_.start_time->time > file_->clock().wall()) {
        std::string message = "passing over all records until one has the time ";
        append_timestamp(message, bookmark_.start_time->time);
        status_->log(LogLevel::info, message);
    }
    suspect_until_ = ledger_->suspect_until();
    recovering_ = bookmark_.settled.base() < suspect_until_;
    return move_reader(bookmark_.settled.base());
}

bool DurableSource::move_reader(Sequence sequence) {
    cursor_ = sequence;
    const Result<void> moved = reader_->seek(Position::sequence(sequence));
    if (!moved) status_->fail(file_->classify(moved.error()));
    return moved.has_value();
}

Result<std::optional<Ledger::Seek>> DurableSource::resolve_seek(Deliveries deliveries) {
    std::optional<Ledger::Seek> seek;
    for (const Delivery* delivery : deliveries) {
        const Position* position = delivery->seek();
        if (position == nullptr) continue;
        const Result<Place> resolved = file_->handle().resolve(settings_.key, *position);
        if (!resolved) status_->fail(resolved.error());
        seek = {delivery->record.sequence, SF_TRY(resolved)};
    }
    return seek;
}

bool DurableSource::settle(Deliveries deliveries) {
    if (broken_) return false;
    if (awaits_rerun_) [[unlikely]]
        awaits_rerun_ = false;
    // Passing an empty seek through `resolve_seek` would take a tenth of the time of a delivery.
    if (std::ranges::none_of(deliveries, &Delivery::seek)) [[likely]]
        return ledger_->settle(deliveries, std::nullopt);
    const Result<std::optional<Ledger::Seek>> seek = resolve_seek(deliveries);
    return seek && ledger_->settle(deliveries, *seek);
}

Result<bool> DurableSource::commit_with(Deliveries deliveries, Commit& commit) {
    if (broken_) return fail(ErrorCode::closed, "the subscription has stopped");
    Result<bool> committed =
        deliveries.empty()
            ? file_->handle().try_commit(commit)
            : ledger_->try_commit(deliveries, SF_TRY(resolve_seek(deliveries)), commit);
    if (committed) {
        if (awaits_rerun_.exchange(false)) status_->run();
        return committed;
    }
    // A conflict may also mean that another process has taken the subscription over.
    if (committed.error().code == ErrorCode::closed) return committed;
    if (is_fault_of_message(committed.error())) {
        const Result<bool> is_owner = ledger_->is_owner();
        if (is_owner.value_or(false)) return committed;
        if (!is_owner) committed = is_owner;
    }
    awaits_rerun_ = true;
    pause_or_fail(committed.error());
    return committed;
}

void DurableSource::flush() {
    if (status_->state() == State::running) commit();
}

Lag DurableSource::lag() const {
    // An error from `refresh` can be ignored here, because the next read or commit will get the
    // same error and report it.
    (void)file_->handle().refresh();
    if (owning_) return ledger_->lag();
    const auto all = subscriptions(file_->store()).value_or(std::vector<SubscriptionInfo>{});
    const auto found = std::ranges::find(all, status_->name(), &SubscriptionInfo::name);
    return found == all.end() ? Lag{} : Lag{found->lag, found->waiting_retries};
}

Result<void> DurableSource::start(LockWatch& watch) {
    Handle& handle = file_->handle();
    SF_TRY(handle.writer());
    SF_TRY(handle.refresh());
    const auto stored = SF_TRY(handle.entry(subscription_entry_name(status_->name())));
    SF_TRY(Ledger::stored(stored, settings_));
    // A standby learns from the pin that the owner has nothing left to do.
    SF_TRY(file_->follow(
        status_->wakeup(),
        {key_topic(settings_.key), entry_topic(pin_name(settings_.key, status_->name()))}));
    reader_ = SF_TRY(file_->store().read(settings_.key, Position::end(), {settings_.visibility}));

    has_lock_ = !lock_ || SF_TRY(lock_->try_lock());
    if (!has_lock_) {
        status_->log(LogLevel::info, "standing by: another app runs this subscription");
        return watch.open(*lock_);
    }
    if (const Result<void> owned = become_owner(); !owned) pause_or_fail(owned.error());
    return {};
}

void DurableSource::try_take_over() {
    SF_ASSERT(lock_ && !has_lock_);
    const Result<bool> locked = lock_->try_lock();
    if (!locked) return status_->fail(locked.error());
    has_lock_ = *locked;
    if (has_lock_) status_->log(LogLevel::info, "taking over");
}

Result<void> DurableSource::become_owner() {
    SF_ASSERT(has_lock_ && !owning_);
    auto owned = Ledger::take_ownership(*file_, settings_, *status_);
    // If the previous owner was killed, its last commit can land after the subscription's lock is
    // free, and make the commit in `take_ownership` fail with `conflict`. So try once more.
    if (!owned && owned.error().code == ErrorCode::conflict) {
        owned = Ledger::take_ownership(*file_, settings_, *status_);
    }
    ledger_ = SF_TRY(std::move(owned));
    owning_ = true;
    status_->run();
    return {};
}

Step DurableSource::run_due_work(Instant now, std::size_t limit, bool commit_now) {
    if (!has_lock_ || broken_) return {};
    Step step;
    if (!owning_ || status_->state() == State::paused) {
        if (now < try_again_at_) return {0, try_again_at_};
        if (owning_) {
            commit();
        } else if (const Result<void> owned = become_owner(); !owned) {
            pause_or_fail(owned.error());
        }
        if (status_->state() != State::running) {
            pause_ = std::clamp(pause_ * 2, shortest_pause, longest_pause);
            try_again_at_ = now + pause_;
            return {0, try_again_at_};
        }
        pause_ = {};
        ++step.work;
    }

    const bool fires = !status_->is_over() && !status_->control().stopping();
    if (fires) step.work += fire_retries(now, limit);

    const Ledger::Urgency urgency = ledger_->urgency();
    if (urgency == Ledger::Urgency::none) {
        commit_at_ = Instant::max();
    } else if (commit_now || urgency == Ledger::Urgency::now || now >= commit_at_) {
        commit_at_ = Instant::max();
        if (commit()) ++step.work;
    } else {
        commit_at_ = std::min(commit_at_, now + ack_delay);
    }
    step.next = fires ? std::min(commit_at_, ledger_->next_deadline()) : commit_at_;
    return step;
}

std::size_t DurableSource::fire_retries(Instant now, std::size_t limit) {
    std::size_t fired = 0;
    for (; fired < limit && !ledger_->is_full(); ++fired) {
        const std::optional<RetrySchedule::Due> due = ledger_->pop_due(now);
        if (!due) break;
        const Result<Record> record =
            due->record ? due->record->view()
                        : rereader_.read(file_->store(), settings_.key, due->sequence);
        if (!record && !skip_loss_or_fail(record.error(), 1, settings_, *file_, *status_)) break;
        ledger_->fire(*due, record ? &*record : nullptr);
    }
    return fired;
}

bool DurableSource::commit() {
    if (broken_) return false;
    const Result<void> committed = ledger_->commit();
    if (!committed) {
        pause_or_fail(committed.error());
    } else if (!awaits_rerun_) {
        status_->run();
    }
    return committed.has_value();
}

void DurableSource::pause_or_fail(const Error& error) {
    Error classified = file_->classify(error);
    if (is_transient(classified) && !status_->is_over()) return status_->pause(classified);
    if (classified.code == ErrorCode::conflict) {
        classified.message =
            "another process has taken it over, which can happen when the file's "
            ".lock is deleted while in use";
    }
    if (!broken_.exchange(true)) status_->fail(classified);
}

std::optional<Sequence> DurableSource::idle_position() const {
    if (!is_standby()) {
        return status_->state() == State::running ? ledger_->idle_position() : std::nullopt;
    }
    // A standby has no ledger, so it goes by the pin that the owner has stored. That pin reaches
    // the end of the key only when every record is settled and no retry is waiting.
    const auto stored = file_->handle().entry(pin_name(settings_.key, status_->name()));
    if (!stored) file_->control().fail(stored.error());
    return stored && *stored ? std::optional{decode_pin(**stored)} : std::nullopt;
}

Result<void> DurableSource::close() {
    if (!owning_) return {};
    ledger_->close();
    if (broken_) return {};
    return ledger_->commit().map_error([&](const Error& error) {
        return status_->named({file_->classify(error).code,
                               "its last messages will be delivered again: " + error.message});
    });
}

}  // namespace streamfile::detail
