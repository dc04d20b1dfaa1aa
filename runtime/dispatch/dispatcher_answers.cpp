#include "runtime/dispatch/dispatcher.hpp"

#include "runtime/broker/access.hpp"
#include "runtime/dispatch/delivery_spans.hpp"

#include <fmt/format.h>

namespace streamfile::detail {
namespace {

/// Under the value lock, a handler should not meet this many conflicts in a row.
constexpr std::uint32_t suspicious_conflicts = 6;

/// Whether a ledger can take the answer without a commit of its own, another broker or a log line.
bool is_plain_ack(const Delivery* delivery) {
    const Effects* effects = delivery->effects.get();
    return delivery->outcome.kind() == Outcome::Kind::ack &&
           (effects == nullptr ||
            (effects->elsewhere.empty() && effects->value_steps.empty() && !effects->expects_last));
}

}  // namespace

void Dispatcher::deliver(Deliveries deliveries, Shift& shift) {
    if (settings_.workers > 1) call_for_help();
    call(deliveries, shift);
    if (std::ranges::none_of(deliveries, &Delivery::deferred)) {
        settle(deliveries, true);
    } else if (deliveries.size() > 1) {
        std::vector<Delivery*> answered{deliveries.begin(), deliveries.end()};
        std::erase_if(answered, std::mem_fn(&Delivery::deferred));
        if (!answered.empty()) settle(answered, true);
    }
    shift.is_blocking.store(false, std::memory_order_relaxed);
}

void Dispatcher::call(Deliveries deliveries, Shift& shift) {
    source_->note_call(deliveries);
    shift.is_blocking.store(true, std::memory_order_relaxed);
    std::shared_ptr<void> current_spans;
    if (holder_->tracer) [[unlikely]] {
        const std::string_view name = settings_.replay ? std::string_view{} : status_->name();
        current_spans = start_spans(*holder_->tracer, {holder_->system, name, settings_.key, {}},
                                    *source_, deliveries);
    }
    // A suspect comes alone, so it is enough to check the first delivery of the batch.
    if (deliveries.front()->exhausted) [[unlikely]] {
        deliveries.front()->outcome = Outcome{Outcome::Kind::crashed};
    } else if (timeouts_) {
        call_with_timeout(deliveries, shift);
    } else {
        caller_.call(deliveries);
    }
    // In all other cases, settling too may wait for any time.
    if (has_ledger_ && !current_spans && std::ranges::all_of(deliveries, is_plain_ack)) {
        shift.is_blocking.store(false, std::memory_order_relaxed);
    }
}

void Dispatcher::call_with_timeout(Deliveries deliveries, Shift& shift) {
    if (const std::optional<Instant> first =
            timeouts_->begin(deliveries, std::exchange(shift.followers, {}), clock_->now())) {
        scheduler_->wake_at(*timeout_task_, *first);
    }
    const std::shared_ptr<TimedCall> timed = deliveries.front()->call;
    if (stop_timer_)
        stop_timer_->set(timed->stop, settings_.timeout.value_or(std::chrono::nanoseconds{}));
    caller_.call(deliveries);
    shift.is_overdue = timeouts_->end(*timed, stop_timer_ && stop_timer_->clear(), shift.followers);
    expire(clock_->now());
    for (Delivery* delivery : deliveries) {
        if (!delivery->deferred && !timeouts_->claim(*delivery)) delivery->deferred = true;
    }
    shift.is_replaced = shift.is_overdue || timed->stop.stop_requested();
}

Step Dispatcher::expire(Instant now) {
    Step step;
    while (std::optional<Timeouts::Expired> expired = timeouts_->take_expired(now, step.next)) {
        expired->stop.request_stop();
        const Outcome outcome{
            Outcome::Kind::timed_out,
            fmt::format("timed out after {} s",
                        std::chrono::duration<double>{
                            settings_.timeout.value_or(std::chrono::nanoseconds{})}
                            .count())};
        for (const auto& message : expired->messages) message->outcome = outcome;
        if (!expired->messages.empty()) settle(pointers_to(expired->messages), false);
        Rerun rest{std::move(expired->followers)};
        rest.note(SettleResult::call_for_each, now);
        put_rerun(std::move(rest));
        if (status_->is_halted()) status_->control().changed();
        ++step.work;
    }
    return step;
}

std::unique_ptr<Deferral> Dispatcher::defer(Delivery& delivery) {
    SF_ASSERT(delivery.dispatcher == this && !delivery.deferred);
    auto deferral = std::make_unique<Deferral>();
    deferral->dispatcher = shared_from_this();
    Delivery& moved = deferral->delivery;
    if (delivery.call) {
        timeouts_->hand_over(delivery, moved);
    } else {
        if (!delivery.hold) delivery.hold = in_flight_.admit(delivery.record);
        moved = take_over(delivery);
    }
    moved.values = &deferral->values;
    if (moved.effects) moved.values->take_over({&moved, moved.effects->value_steps});
    deferral->context = RuntimeAccess::context(moved);
    delivery.deferred = true;
    return deferral;
}

SettleResult Dispatcher::settle_token(Delivery& delivery) {
    if (delivery.call) {
        expire(clock_->now());
        if (!timeouts_->claim(delivery)) return SettleResult::timed_out;
    }
    Delivery* const pointer = &delivery;
    return settle({&pointer, 1}, false);
}

SettleResult Dispatcher::settle(Deliveries deliveries, bool is_worker) {
    const SettleResult result = try_settle(deliveries, nullptr, is_worker);
    if (result == SettleResult::settled || result == SettleResult::refused) [[likely]]
        return result;
    Batch batch;
    for (Delivery* delivery : deliveries) {
        if (!delivery->hold) delivery->hold = in_flight_.admit(delivery->record);
        batch.push_back(std::make_unique<Delivery>(take_over(*delivery)));
    }
    Rerun rerun{std::move(batch)};
    rerun.note(result, clock_->now());
    // A token starts a new rerun with each conflict, and so never waits for the value lock. Without
    // a pause it would spin for as long as someone else holds that.
    if (rerun.batch().front()->is_rerun) rerun.wait_for_lock(clock_->now());
    put_rerun(std::move(rerun));
    return status_->is_halted() ? SettleResult::refused : result;
}

SettleResult Dispatcher::try_settle(Deliveries deliveries, const ValueLock* lock, bool is_worker) {
    const Delivery* seeker = nullptr;
    for (const Delivery* delivery : deliveries) {
        SF_ASSERT(delivery->dispatcher == this && !delivery->deferred);
        if (!delivery->effects || !delivery->effects->seek) continue;
        seeker = delivery;
        seeking_ = true;
    }
    const SettleResult result = settler_.settle(deliveries, lock);
    if (result != SettleResult::settled && result != SettleResult::refused) [[unlikely]] {
        if (result == SettleResult::settle_later) return result;
        ++status_->counters().reruns;
        for (const Delivery* delivery : deliveries) {
            if (delivery->span) delivery->span->end({"rerun"});
        }
        return result;
    }
    // A message that goes back to its lane does not seek.
    if (seeker != nullptr && seeker->seek() != nullptr) seek_origin_ = seeker->record.sequence;
    bool was_held = false;
    bool has_made_work = false;
    // A lane takes messages back most cheaply with the last one first.
    for (std::size_t index = deliveries.size(); index-- > 0;) {
        Delivery& delivery = *deliveries[index];
        if (delivery.isolation) admission_.release(delivery);
        if (!delivery.hold) continue;
        was_held = true;
        if (result == SettleResult::refused) delivery.settlement.stays_in_lane = false;
        has_made_work |= lanes_.release(delivery) || delivery.settlement.stays_in_lane;
    }
    if (!was_held) return result;
    if (!is_worker || seeking_ || (has_made_work && !pace_.is_quick())) wakeup().notify();
    if (status_->is_halted()) {
        wakeup().notify();
        status_->control().changed();
    }
    return result;
}

void Dispatcher::put_rerun(Rerun rerun) {
    if (rerun.batch().empty()) return;
    reruns_.put(std::move(rerun));
    wakeup().notify();
    if (status_->is_halted()) abandon_queue();
}

bool Dispatcher::run_again(Shift& shift) {
    std::optional<Rerun> rerun = reruns_.take(clock_->now(), shift.next);
    if (!rerun) return false;
    if (rerun->needs_call()) {
        const std::vector<Delivery*> messages = rerun->next_messages();
        for (Delivery* delivery : messages) delivery->is_rerun = true;
        if (!admission_.admits(messages, shift.share, shift.next)) {
            reruns_.put(*std::move(rerun));
            return false;
        }
    }
    // Without the value lock the handler may meet another conflict, but nothing worse. So a failure
    // to take or release the lock is only logged.
    const auto warn = [this](const Error& error) {
        status_->log(LogLevel::warning, "cannot use the value lock: " + error.message);
    };
    Handle& handle = Access::handle(*source_->store());
    const std::optional<std::chrono::nanoseconds> lifetime = rerun->lock_lifetime();
    if (!lifetime) {
        call_and_settle(*rerun, nullptr, shift);
    } else if (const auto lock = ValueLock::try_take(handle, rerun->read_names(), *lifetime);
               !lock) {
        warn(lock.error());
        call_and_settle(*rerun, nullptr, shift);
    } else if (const std::optional<ValueLock>& held = *lock) {
        call_and_settle(*rerun, &*held, shift);
        held->release(handle).map_error(warn);
    } else {
        rerun->wait_for_lock(clock_->now());
    }
    put_rerun(*std::move(rerun));
    return true;
}

void Dispatcher::call_and_settle(Rerun& rerun, const ValueLock* lock, Shift& shift) {
    const Instant start = clock_->now();
    shift.is_blocking = true;
    if (const std::vector<Delivery*> messages = rerun.next_messages(); rerun.needs_call()) {
        for (Delivery* delivery : messages) delivery->effects.reset();
        // A message that is behind a retry in order goes back to its lane without a call.
        if (messages.size() > 1 || !lanes_.is_behind_retry(*messages.front())) {
            shift.followers = rerun.take_followers();
            call(messages, shift);
            rerun.append(std::exchange(shift.followers, {}));
        }
    }
    const std::vector<Delivery*> answered = rerun.next_messages();
    const SettleResult result =
        answered.empty() ? SettleResult::settled : try_settle(answered, lock, true);
    shift.is_blocking = false;
    const Instant end = clock_->now();
    rerun.note(result, end, end - start);
    if (result == SettleResult::call_again && rerun.conflicts() == suspicious_conflicts) {
        status_->log(LogLevel::warning,
                     fmt::format("the values for record {} of {} keep changing; does its handler "
                                 "change them other than through its context?",
                                 answered.front()->record.sequence, answered.front()->record.key));
    }
}

void Dispatcher::abandon(const Batch& batch) {
    for (const auto& delivery : batch) {
        delivery->outcome = Outcome{Outcome::Kind::abandoned};
        delivery->is_withdrawn = true;
    }
    if (!batch.empty()) try_settle(pointers_to(batch), nullptr, false);
}

}  // namespace streamfile::detail
