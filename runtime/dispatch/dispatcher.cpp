#include "runtime/dispatch/dispatcher.hpp"

#include "format/errors/on_exit.hpp"
#include "format/errors/try.hpp"
#include "runtime/tasks/pool.hpp"

namespace streamfile::detail {
namespace {

/// The pool replaces this many threads of a subscription whose handlers have timed out, or one for
/// each worker if that is more.
constexpr std::size_t replaced_threads = 32;
/// A worker that reads this many messages and finds none to deliver ends its step.
constexpr std::size_t most_fruitless_reads = 4096;
/// A step that begins this long after the last one looks for an operator's changes first.
constexpr std::chrono::milliseconds long_gap{1};

std::size_t most_overdue(const Settings& settings) {
    return std::max(replaced_threads, settings.workers);
}

}  // namespace

/// Settles the calls whose time is up, while all workers may be stuck in theirs.
class Dispatcher::TimeoutTask final : public Task {
public:
    explicit TimeoutTask(std::weak_ptr<Dispatcher> dispatcher)
        : Task({Role::upkeep}), dispatcher_(std::move(dispatcher)) {}

    Step step(Instant now, std::size_t /*limit*/) override {
        const std::shared_ptr<Dispatcher> dispatcher = dispatcher_.lock();
        return dispatcher ? dispatcher->expire(now) : Step{};
    }

private:
    std::weak_ptr<Dispatcher> dispatcher_;
};

std::vector<Delivery*> pointers_to(const Lanes::Batch& batch) {
    std::vector<Delivery*> deliveries;
    deliveries.reserve(batch.size());
    for (const auto& delivery : batch) deliveries.push_back(delivery.get());
    return deliveries;
}

Dispatcher::Dispatcher(Parts parts, const AppEnvironment& environment)
    : Task({Role::handling, parts.settings.workers, parts.settings.priority},
           parts.status->wakeup()),
      settings_(std::move(parts.settings)),
      source_(std::move(parts.source)),
      status_(std::move(parts.status)),
      holder_(std::move(parts.holder)),
      clock_(environment.engine.clock),
      scheduler_(environment.scheduler),
      stop_timer_(environment.stop_timer),
      is_unqueued_(parts.handlers.single && settings_.lane_ordering() == Ordering::none),
      has_one_reader_(settings_.has_lone_worker()),
      has_ledger_(source_->store() != nullptr && !settings_.replay),
      in_flight_(settings_),
      lanes_(settings_, in_flight_),
      admission_(settings_, source_, shared_wakeup(), environment),
      caller_(std::move(parts.handlers), status_, clock_, has_one_reader_),
      settler_(settings_, source_, status_, lanes_, environment, parts.seed),
      pace_(status_->counters()) {
    // Turn spinning off under `TestApp`, whose paused clock would never reach the end of the spin.
    if (environment.sandbox) settings_.spin = {};
    if (!settings_.timeout) return;
    timeouts_ = std::make_unique<Timeouts>(
        *settings_.timeout, status_->stop_token(), [this](std::size_t overdue) {
            scheduler_->set_stuck(*this, std::min(overdue, most_overdue(settings_)));
        });
}

void Dispatcher::start() {
    if (timeouts_) {
        timeout_task_ = std::make_shared<TimeoutTask>(weak_from_this());
        scheduler_->add(timeout_task_);
    }
    if (const std::shared_ptr<Task> task = source_->task()) scheduler_->add(task);
    scheduler_->add(shared_from_this());
}

Step Dispatcher::step(Instant now, std::size_t limit) {
    const std::size_t workers = enter_step();
    if (workers == 0) {
        admission_.withdraw();
        abandon_queue();
        if (status_->state() == SubscriptionState::failed && running() == 0)
            source_->note_failure();
        return {};
    }
    bool is_overdue = false;
    const OnExit leave{[&] { leave_step(is_overdue); }};
    has_set_look_.store(false, std::memory_order_relaxed);
    if (workers > 1 && pace_.is_quick() && pace_.is_moving(now)) {
        return {0, now + Pace::look_interval};
    }
    if (workers > 1) lanes_.set_turn(1);
    Shift shift{Admission::Share{admission_.isolation()}, Pool::blocking_flag()};
    shift.message.dispatcher = this;
    const Pace::Reading start = pace_.read(now);
    const Step step = run(shift, now, limit);
    is_overdue = shift.is_overdue;
    if (step.work > 0 && (settings_.workers > 1 || !is_unqueued_)) {
        lanes_.set_turn(pace_.note_step(start, pace_.read(clock_->now()), step.work));
    }
    return step;
}

Step Dispatcher::run(Shift& shift, Instant now, std::size_t limit) {
    std::size_t work = 0;
    // A host that steps the dispatcher itself may pause between steps although there is work.
    const bool has_paused = now - last_step_.exchange(now, std::memory_order_relaxed) > long_gap;
    shift.has_waited = has_run_dry_.exchange(false) || has_paused;
    while (deliver_next(shift)) {
        if (++work >= limit || status_->is_halted() || shift.is_replaced ||
            scheduler_->should_yield(settings_.priority)) {
            return {work, now};
        }
    }
    has_run_dry_ = true;
    if (status_->is_halted()) return {work, now};
    if (!shift.is_at_end) return {work, shift.next};
    const std::optional<Instant> spins = spin(now, work > 0);
    if (!spins) {
        const Lock lock{read_mutex_};
        source_->rest();
    }
    return {work, spins.value_or(std::min(shift.next, source_->deadline()))};
}

bool Dispatcher::deliver_next(Shift& shift) {
    shift.is_at_end = false;
    if (reruns_.size() > 0) [[unlikely]] {
        if (run_again(shift)) return true;
        // Each rerun takes up a worker. So with one worker, no later message overtakes it.
        if (reruns_.size() >= settings_.workers) return false;
    }
    if (const Source::Controls controls =
            source_->heed_controls(std::exchange(shift.has_waited, false));
        controls.is_paused || controls.must_start_over || controls.has_changed_waits) [[unlikely]] {
        obey(controls);
        shift.is_at_end = controls.is_paused;
        if (controls.is_paused) return false;
    }
    if (has_held_.load(std::memory_order_relaxed)) [[unlikely]] {
        Batch batch;
        {
            const Lock lock{mutex_};
            if (!held_.empty()) {
                batch = std::move(held_.front());
                held_.pop_front();
            }
            has_held_ = !held_.empty();
        }
        if (!batch.empty()) return deliver_batch(std::move(batch), shift);
    }
    if (is_unqueued_ && !uses_lanes_.load(std::memory_order_relaxed))
        return deliver_unqueued(shift);
    return deliver_batch(gather(shift), shift);
}

void Dispatcher::obey(Source::Controls controls) {
    const Lock lock{read_mutex_};
    // Each lane reads its first message again, and learns when that is due.
    if (controls.has_changed_waits) lanes_.wake_due(Instant::max());
    if (!controls.must_start_over) return;
    seek_origin_ = 0;
    seeking_ = true;
}

bool Dispatcher::deliver_unqueued(Shift& shift) {
    Delivery& message = shift.message;
    SF_ASSERT(!message.hold);
    {
        std::unique_lock lock{read_mutex_, std::defer_lock};
        if (!has_one_reader_) lock.lock();
        if (!may_read()) return false;
        shift.is_at_end = !source_->next(message);
        if (shift.is_at_end) return false;
        if (message.due != Instant{}) [[unlikely]] {
            uses_lanes_ = true;
            lanes_.add(message, clock_->now());
            shift.next = {};
            return false;
        }
        if (!has_one_reader_) {
            move_bytes_to(message.storage, message.record);
            message.hold = in_flight_.admit(message.record);
        }
    }
    Delivery* const delivery = &message;
    const bool is_admitted = admission_.admits({&delivery, 1}, shift.share, shift.next);
    if (is_admitted) [[likely]] {
        deliver({&delivery, 1}, shift);
    } else {
        if (!message.hold) message.hold = in_flight_.admit(message.record);
        Batch batch;
        batch.push_back(std::make_unique<Delivery>(take_over(message)));
        hold(std::move(batch), false);
    }
    message.reuse();
    return is_admitted;
}

bool Dispatcher::deliver_batch(Batch batch, Shift& shift) {
    if (batch.empty()) return false;
    // A halted subscription may have left an earlier message unsettled. Abandon this batch, so that
    // no message in it overtakes one of its lane.
    if (status_->is_halted()) {
        abandon(batch);
        return false;
    }
    Batch withdrawn;
    for (std::unique_ptr<Delivery>& delivery : batch) {
        // Another worker may have begun a seek since this batch was gathered.
        const bool is_sought_over = seeking_ && delivery->record.sequence >= seek_origin_;
        if (is_sought_over || !source_->may_deliver(*delivery))
            withdrawn.push_back(std::move(delivery));
    }
    std::erase(batch, nullptr);
    abandon(withdrawn);
    if (batch.empty()) return true;
    const std::vector<Delivery*> deliveries = pointers_to(batch);
    if (!admission_.admits(deliveries, shift.share, shift.next)) {
        hold(std::move(batch), true);
        return false;
    }
    deliver(deliveries, shift);
    return true;
}

void Dispatcher::hold(Batch batch, bool goes_first) {
    {
        const Lock lock{mutex_};
        // While a suspect waits to be alone, the lock admits no other message. So suspects go
        // first.
        const auto is_suspect = [](const Batch& held) { return held.front()->is_suspect; };
        auto place = held_.end();
        if (is_suspect(batch)) {
            place = held_.begin();
        } else if (goes_first) {
            place = std::ranges::find_if_not(held_, is_suspect);
        }
        held_.insert(place, std::move(batch));
        has_held_ = true;
    }
    if (status_->is_halted()) abandon_queue();
}

Dispatcher::Batch Dispatcher::gather(Shift& shift) {
    using Kind = Lanes::Need::Kind;
    const Lock lock{read_mutex_};
    if (seeking_) abandon(lanes_.take_from(seek_origin_));
    if (lanes_.has_timers()) lanes_.wake_due(clock_->now());
    for (std::size_t reads = 0; may_read(); ++reads) {
        const Lanes::Need need = lanes_.need();
        if (need.kind == Kind::nothing || !read_into_lanes(need, shift)) break;
        if (reads < most_fruitless_reads + settings_.batch_size.value_or(1)) continue;
        shift.next = {};
        break;
    }
    // A time that has passed makes the step be repeated.
    if (lanes_.has_timers()) shift.next = std::min(shift.next, lanes_.wake_due(Instant{}));
    if (shift.is_at_end && settings_.batch_wait.count() > 0 && source_->expects_more()) {
        const Instant since = lanes_.waiting_since().value_or(Instant{});
        if (const Instant due = after(since, settings_.batch_wait);
            since != Instant{} && due > clock_->now()) {
            shift.next = std::min(shift.next, due);
            return {};
        }
    }
    return lanes_.take();
}

bool Dispatcher::read_into_lanes(const Lanes::Need& need, Shift& shift) {
    Delivery& message = shift.message;
    // Reading the clock would take a good part of the time of a quick delivery.
    const auto now = [&] {
        const bool is_needed = message.due != Instant{} || settings_.batch_wait.count() > 0;
        return is_needed ? clock_->now() : Instant{};
    };
    if (need.kind == Lanes::Need::Kind::parked) {
        Lanes::Need read = need;
        const Source::Reading reading = source_->read_parked(need.key, read.sequences, message);
        lanes_.refill(read, reading == Source::Reading::message ? &message : nullptr, now());
        return reading != Source::Reading::stopped;
    }
    shift.is_at_end = !source_->next(message);
    if (shift.is_at_end) {
        lanes_.note_end();
        return false;
    }
    const Lanes::Added added = lanes_.add(message, now());
    if (added == Lanes::Added::parked_key) {
        const Record& record = message.record;
        lanes_.park(record.key, {record.sequence + 1, source_->pass_over_key(message)});
    }
    return true;
}

bool Dispatcher::may_read() {
    if (seeking_) [[unlikely]] {
        if (in_flight() > 0) return false;
        seek_origin_ = no_seek;
        seeking_ = false;
        lanes_.clear();
        source_->resume();
    }
    return !in_flight_.is_full();
}

void Dispatcher::call_for_help() {
    if (!pace_.is_quick()) {
        wakeup().notify();
    } else if (!has_set_look_.load(std::memory_order_relaxed)) {
        has_set_look_.store(true, std::memory_order_relaxed);
        scheduler_->wake_at(*this, clock_->now() + Pace::look_interval);
    }
}

std::optional<Instant> Dispatcher::spin(Instant now, bool worked) {
    if (settings_.spin.count() <= 0) return std::nullopt;
    if (worked) spin_until_ = after(clock_->now(), settings_.spin);
    return now < spin_until_.load() ? std::optional{now} : std::nullopt;
}

void Dispatcher::abandon_queue() {
    std::list<Batch> held;
    {
        const Lock lock{mutex_};
        held.swap(held_);
        has_held_ = false;
    }
    for (const Batch& batch : held) abandon(batch);
    abandon(lanes_.take_from(0));
    Instant unused;
    while (const std::optional<Rerun> rerun = reruns_.take(Instant::max(), unused)) {
        abandon(rerun->batch());
    }
}

void Dispatcher::close() {
    {
        const Lock lock{mutex_};
        if (closed_) return;
        closed_ = true;
        ++running_;
    }
    scheduler_->remove(*this);
    if (timeout_task_) scheduler_->remove(*timeout_task_);
    if (const std::shared_ptr<Task> task = source_->task()) scheduler_->remove(*task);
    leave_step(false);
}

std::size_t Dispatcher::running() const {
    const Lock lock{mutex_};
    return excess(running_, timeouts_ ? timeouts_->overdue() : 0);
}

std::size_t Dispatcher::enter_step() {
    const Lock lock{mutex_};
    if (closed_ || status_->is_halted()) return 0;
    return std::max<std::size_t>(excess(++running_, timeouts_ ? timeouts_->overdue() : 0), 1);
}

void Dispatcher::leave_step(bool is_overdue) {
    bool releases = false;
    bool is_last = false;
    {
        const Lock lock{mutex_};
        SF_ASSERT(running_ > 0);
        if (is_overdue) timeouts_->end_overdue();
        is_last = --running_ == 0 && closed_;
        // A handler that has timed out can settle nothing, so another app need not wait for it.
        releases = closed_ && running_ <= (timeouts_ ? timeouts_->overdue() : 0) &&
                   !std::exchange(is_released_, true);
    }
    // This breaks a cycle of ownership: the handler may own tokens, which own the dispatcher.
    if (is_last) caller_.clear();
    if (releases) {
        admission_.withdraw();
        source_->release();
    }
    if (status_->is_halted()) status_->control().changed();
}

SubscriptionStats Dispatcher::stats() const {
    SubscriptionStats stats = status_->stats();
    const Lag lag = source_->lag();
    stats.key = settings_.key;
    stats.lag = lag.messages;
    stats.waiting_retries = lag.waiting_retries + lanes_.queued_retries();
    stats.in_flight = in_flight();
    return stats;
}

Result<void> Dispatcher::health() const {
    if (const std::optional<Error> error = status_->stats().error) return tl::unexpected(*error);
    if (!timeouts_ || timeouts_->overdue() < most_overdue(settings_)) return {};
    return tl::unexpected(status_->named(
        {ErrorCode::timeout,
         fmt::format("{} handlers have timed out and still run, so no more threads are replaced; "
                     "make the handler return when its stop token is signalled",
                     timeouts_->overdue())}));
}

}  // namespace streamfile::detail
