#include "runtime/dispatch/dispatcher.hpp"

#include "format/errors/on_exit.hpp"
#include "runtime/broker/access.hpp"
#include "runtime/delivery/owned_record.hpp"

#include <fmt/format.h>

namespace streamfile::detail {
namespace {

constexpr std::size_t default_batch_size = 100;
/// When a handler defers a suspect, the isolation lock stays held until the token is settled, but
/// for no longer than this. There has to be a limit, because the code that holds the token may be
/// waiting for later messages before it settles this one.
constexpr std::chrono::seconds max_isolation_for_token{1};
/// Under the value lock, a handler should not meet this many conflicts in a row.
constexpr std::uint32_t suspicious_conflicts = 6;

std::vector<Delivery*> pointers(const InFlight::Batch& batch) {
    std::vector<Delivery*> deliveries;
    deliveries.reserve(batch.size());
    for (const auto& delivery : batch) deliveries.push_back(delivery.get());
    return deliveries;
}

}  // namespace

Dispatcher::Dispatcher(Parts parts, const AppEnvironment& environment)
    : Task(parts.status->wakeup()),
      settings_(std::move(parts.settings)),
      source_(std::move(parts.source)),
      status_(std::move(parts.status)),
      holder_(std::move(parts.holder)),
      isolation_(environment.isolation),
      clock_(environment.engine.clock),
      direct_(parts.handlers.single && settings_.workers == 1 &&
              settings_.ordering == Ordering::none),
      in_flight_(settings_,
                 parts.handlers.batch ? settings_.batch_size.value_or(default_batch_size) : 1),
      caller_(std::move(parts.handlers), status_, clock_),
      settler_(settings_.policy, source_, status_, environment, parts.seed) {
    view_.dispatcher = this;
    // Turn spinning off under `TestApp`, whose paused clock would never reach the end of the spin.
    if (environment.sandbox) settings_.spin = {};
}

Step Dispatcher::step(Instant now, std::size_t limit) {
    const std::optional<Instant> kept = release_isolation_if_due(now);
    if (!enter_step()) {
        isolation_->withdraw(wakeup());
        abandon_queue();
        return {0, kept.value_or(Instant::max())};
    }
    const OnExit leave{[this] { leave_step(); }};
    return kept ? Step{0, *kept} : run(now, limit);
}

Step Dispatcher::run(Instant now, std::size_t limit) {
    const bool alone = source_->recovering();
    if (!isolation_->try_enter(alone ? IsolationLock::Mode::alone : IsolationLock::Mode::shared,
                               wakeup()))
        return {};
    const OnExit leave{[&] {
        if (!alone || !keep_isolation()) isolation_->leave();
    }};
    // A step delivers at most one suspect and then flushes the source, so that each suspect's
    // settlement is written before the next suspect is charged an attempt.
    Step step = run_under_isolation_lock(now, alone ? 1 : limit, alone);
    if (alone) source_->flush();
    if (alone != source_->recovering() || is_halted()) step.next = now;
    return step;
}

Step Dispatcher::run_under_isolation_lock(Instant now, std::size_t limit, bool alone) {
    Step step;
    // Each rerun takes up a worker. So with one worker, no later message overtakes it.
    const auto has_free_worker = [this] { return reruns_.size() < settings_.workers; };
    while (
        (reruns_.size() > 0 && run_again(step.next)) ||
        (has_free_worker() && (direct_ ? deliver_view(alone) : deliver_queued(alone, step.next)))) {
        if (++step.work >= limit || is_halted() || isolation_->is_wanted_alone())
            return {step.work, now};
    }
    if (seeking_ || in_flight_.is_full() || !has_free_worker()) return step;
    step.next = std::min({step.next, source_->deadline(), spin(now, step.work > 0)});
    return step;
}

bool Dispatcher::deliver_view(bool alone) {
    SF_ASSERT(direct_ && !view_.hold);
    if (!may_read() || !source_->next(view_, alone)) return false;
    Delivery* const delivery = &view_;
    deliver({&delivery, 1});
    view_.deferred = false;
    view_.effects.reset();
    return true;
}

bool Dispatcher::deliver_queued(bool alone, Instant& next) {
    InFlight::Batch batch = gather(alone, next);
    if (batch.empty()) return false;
    // A halted subscription may have left an earlier message unsettled. Abandon this batch, so that
    // no message in it overtakes one with the same partition key.
    if (is_halted()) {
        abandon(batch);
        return false;
    }
    if (settings_.workers > 1 && !alone) wakeup().notify();
    InFlight::Batch withdrawn;
    for (std::unique_ptr<Delivery>& delivery : batch) {
        if (!source_->may_deliver(*delivery)) withdrawn.push_back(std::move(delivery));
    }
    std::erase(batch, nullptr);
    abandon(withdrawn);
    if (!batch.empty()) deliver(pointers(batch));
    return true;
}

InFlight::Batch Dispatcher::gather(bool alone, Instant& next) {
    const Lock lock{read_mutex_};
    if (seeking_) abandon(in_flight_.take_from(seek_origin_));
    // When messages are kept in order, do not read a suspect while others are in flight. Reading
    // charges it an attempt, and it might then have to wait behind a message with the same
    // partition key. A crash during that wait would cost the attempt although no handler had seen
    // the suspect.
    if (alone && settings_.ordering != Ordering::none && in_flight() > 0) return in_flight_.take();
    while (!in_flight_.has_batch() && may_read()) {
        if (!source_->next(view_, alone)) {
            const std::optional<Instant> since = in_flight_.waiting_since();
            if (!since || settings_.batch_wait.count() <= 0 || !source_->expects_more()) break;
            const Instant due = after(*since, settings_.batch_wait);
            if (due <= clock_->now()) break;
            next = std::min(next, due);
            return {};
        }
        auto delivery = std::make_unique<Delivery>();
        delivery->record = copy_into(delivery->storage, view_.record);
        delivery->attempt = view_.attempt;
        delivery->exhausted = view_.exhausted;
        delivery->tag = view_.tag;
        delivery->dispatcher = this;
        if (settings_.batch_wait.count() > 0) delivery->arrived = clock_->now();
        in_flight_.push(std::move(delivery));
        if (alone) break;
    }
    return in_flight_.take();
}

bool Dispatcher::may_read() {
    if (seeking_) [[unlikely]] {
        if (in_flight() > 0) return false;
        seek_origin_ = no_seek;
        seeking_ = false;
        source_->resume();
    }
    return !in_flight_.is_full();
}

void Dispatcher::deliver(Deliveries deliveries) {
    // `exhausted` marks a suspect whose attempts are used up. Suspects are read one at a time, so
    // it is enough to check the first delivery of the batch.
    if (deliveries.front()->exhausted) [[unlikely]] {
        deliveries.front()->outcome = Outcome{Outcome::Kind::crashed};
    } else {
        caller_.call(deliveries);
    }
    if (std::ranges::none_of(deliveries, &Delivery::deferred)) {
        settle(deliveries);
    } else if (deliveries.size() > 1) {
        std::vector<Delivery*> answered{deliveries.begin(), deliveries.end()};
        std::erase_if(answered, std::mem_fn(&Delivery::deferred));
        settle(answered);
    }
}

std::unique_ptr<Deferral> Dispatcher::defer(Delivery& delivery) {
    SF_ASSERT(delivery.dispatcher == this && !delivery.deferred);
    auto deferral = std::make_unique<Deferral>();
    deferral->dispatcher = shared_from_this();
    if (!delivery.hold) delivery.hold = in_flight_.admit(delivery.record);
    Delivery& moved = deferral->delivery = take_over(delivery);
    moved.values = &deferral->values;
    if (moved.effects) moved.values->take_over({&moved, moved.effects->value_steps});
    deferral->context = RuntimeAccess::context(moved);
    delivery.deferred = true;
    return deferral;
}

SettleResult Dispatcher::settle(Deliveries deliveries) {
    const SettleResult result = try_settle(deliveries, nullptr);
    if (result == SettleResult::settled || result == SettleResult::refused) [[likely]]
        return result;
    InFlight::Batch batch;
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
    return is_halted() ? SettleResult::refused : result;
}

SettleResult Dispatcher::try_settle(Deliveries deliveries, const ValueLock* lock) {
    std::optional<Sequence> seek_origin;
    for (const Delivery* delivery : deliveries) {
        SF_ASSERT(delivery->dispatcher == this && !delivery->deferred);
        if (!delivery->effects || !delivery->effects->seek) continue;
        seek_origin = delivery->record.sequence;
        seeking_ = true;
    }
    const SettleResult result = settler_.settle(deliveries, lock);
    if (result != SettleResult::settled && result != SettleResult::refused) [[unlikely]] {
        if (result != SettleResult::settle_later) ++status_->counters().reruns;
        return result;
    }
    if (seek_origin) seek_origin_ = *seek_origin;
    bool released = false;
    for (Delivery* delivery : deliveries) {
        if (!delivery->hold) continue;
        in_flight_.release(*delivery->hold);
        released = true;
    }
    if (released) {
        wakeup().notify();
        if (is_halted()) status_->control().changed();
    }
    return result;
}

void Dispatcher::put_rerun(Rerun rerun) {
    if (rerun.batch().empty()) return;
    reruns_.put(std::move(rerun));
    wakeup().notify();
    if (is_halted()) abandon_queue();
}

bool Dispatcher::run_again(Instant& next) {
    std::optional<Rerun> rerun = reruns_.take(clock_->now(), next);
    if (!rerun) return false;
    // Without the value lock the handler may meet another conflict, but nothing worse. So a failure
    // to take or release the lock is only logged.
    const auto warn = [this](const Error& error) {
        status_->log(LogLevel::warning, "cannot use the value lock: " + error.message);
    };
    Handle& handle = Access::handle(*source_->store());
    const std::optional<std::chrono::nanoseconds> lifetime = rerun->lock_lifetime();
    if (!lifetime) {
        call_and_settle(*rerun, nullptr);
    } else if (const auto lock = ValueLock::try_take(handle, rerun->read_names(), *lifetime);
               !lock) {
        warn(lock.error());
        call_and_settle(*rerun, nullptr);
    } else if (const std::optional<ValueLock>& held = *lock) {
        call_and_settle(*rerun, &*held);
        held->release(handle).map_error(warn);
    } else {
        rerun->wait_for_lock(clock_->now());
    }
    put_rerun(*std::move(rerun));
    return true;
}

void Dispatcher::call_and_settle(Rerun& rerun, const ValueLock* lock) {
    const Instant start = clock_->now();
    if (rerun.needs_call()) {
        const std::vector<Delivery*> messages = rerun.next_messages();
        for (Delivery* delivery : messages) {
            delivery->effects.reset();
            delivery->is_rerun = true;
        }
        caller_.call(messages);
    }
    const std::vector<Delivery*> answered = rerun.next_messages();
    const SettleResult result =
        answered.empty() ? SettleResult::settled : try_settle(answered, lock);
    const Instant end = clock_->now();
    rerun.note(result, end, end - start);
    if (result == SettleResult::call_again && rerun.conflicts() == suspicious_conflicts) {
        status_->log(LogLevel::warning,
                     fmt::format("the values for record {} of {} keep changing; does its handler "
                                 "change them other than through its context?",
                                 answered.front()->record.sequence, answered.front()->record.key));
    }
}

void Dispatcher::abandon_queue() {
    abandon(in_flight_.take_from(0));
    Instant unused;
    while (const std::optional<Rerun> rerun = reruns_.take(Instant::max(), unused)) {
        abandon(rerun->batch());
    }
}

void Dispatcher::abandon(const InFlight::Batch& batch) {
    for (const auto& delivery : batch) delivery->outcome = Outcome{Outcome::Kind::abandoned};
    if (!batch.empty()) try_settle(pointers(batch), nullptr);
}

bool Dispatcher::keep_isolation() {
    const Lock lock{mutex_};
    SF_ASSERT(!isolation_deadline_);
    if (closed_ || !waits_for_tokens_ || !has_tokens()) return false;
    isolation_deadline_ = clock_->now() + max_isolation_for_token;
    wakeup().notify();
    return true;
}

std::optional<Instant> Dispatcher::release_isolation_if_due(Instant now) {
    {
        const Lock lock{mutex_};
        if (!isolation_deadline_ || (has_tokens() && now < *isolation_deadline_)) {
            return isolation_deadline_;
        }
        waits_for_tokens_ = !has_tokens();
        isolation_deadline_.reset();
    }
    source_->flush();
    isolation_->leave();
    return std::nullopt;
}

Instant Dispatcher::spin(Instant now, bool worked) {
    if (settings_.spin.count() <= 0) return Instant::max();
    if (worked) spin_until_ = after(clock_->now(), settings_.spin);
    return now < spin_until_.load() ? now : Instant::max();
}

void Dispatcher::close() {
    {
        const Lock lock{mutex_};
        if (closed_) return;
        closed_ = true;
        ++running_;
        if (std::exchange(isolation_deadline_, std::nullopt)) isolation_->leave();
    }
    leave_step();
}

std::size_t Dispatcher::running() const {
    const Lock lock{mutex_};
    return running_;
}

bool Dispatcher::enter_step() {
    const Lock lock{mutex_};
    if (closed_ || is_halted()) return false;
    ++running_;
    return true;
}

void Dispatcher::leave_step() {
    bool is_last = false;
    {
        const Lock lock{mutex_};
        SF_ASSERT(running_ > 0);
        is_last = --running_ == 0 && closed_;
    }
    if (is_last) {
        isolation_->withdraw(wakeup());
        // This breaks a cycle of ownership: the handler may own tokens, which own the dispatcher.
        caller_.clear();
        source_->release();
    }
    if (is_halted()) status_->control().changed();
}

SubscriptionStats Dispatcher::stats() const {
    SubscriptionStats stats = status_->stats();
    const Lag lag = source_->lag();
    stats.key = settings_.key;
    stats.lag = lag.messages;
    stats.waiting_retries = lag.waiting_retries;
    stats.in_flight = in_flight();
    return stats;
}

}  // namespace streamfile::detail
