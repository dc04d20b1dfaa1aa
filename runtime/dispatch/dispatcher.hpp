#pragma once

#include "engine/threads/mutex.hpp"
#include "runtime/broker/connection.hpp"
#include "runtime/dispatch/admission.hpp"
#include "runtime/dispatch/caller.hpp"
#include "runtime/dispatch/lanes.hpp"
#include "runtime/dispatch/pace.hpp"
#include "runtime/dispatch/reruns.hpp"
#include "runtime/dispatch/settler.hpp"
#include "runtime/dispatch/timeouts.hpp"

namespace streamfile::detail {

/// Runs one subscription, on any broker. Each step takes messages from the source, calls the
/// handler, and settles them. A worker is a thread that is stepping the dispatcher.
///
/// dispatcher.cpp has the way from the source to the handler, and dispatcher_answers.cpp the way
/// back.
class Dispatcher final : public Task, public std::enable_shared_from_this<Dispatcher> {
public:
    struct Parts {
        Settings settings;
        Handlers handlers;
        std::shared_ptr<Source> source;
        std::shared_ptr<Status> status;
        /// Gives access to the connection of the subscription's own broker.
        std::shared_ptr<ConnectionHolder> holder;
        /// Seeds the jitter of back-offs.
        std::uint64_t seed = 0;
    };

    Dispatcher(Parts parts, const AppEnvironment& environment);

    /// Hands the subscription's tasks to the scheduler.
    void start();
    Step step(Instant now, std::size_t limit) override;

    /// Implements `Context::defer`: copies a delivery that a handler is working on into an object
    /// that can outlive the call, and marks the original as deferred.
    std::unique_ptr<Deferral> defer(Delivery& delivery);
    /// Settles a token's delivery, on any thread.
    SettleResult settle_token(Delivery& delivery);

    /// How many workers there are, not counting those whose handlers have timed out.
    [[nodiscard]] std::size_t running() const;
    [[nodiscard]] std::size_t in_flight() const { return in_flight_.messages(); }
    /// Returns the messages that no worker has taken to the source, unsettled.
    void abandon_queue();
    /// Takes the subscription's tasks from the scheduler, releases the source and destroys the
    /// handler. The last two are put off until the running steps have ended.
    void close();

    [[nodiscard]] const Settings& settings() const { return settings_; }
    [[nodiscard]] Source& source() const { return *source_; }
    [[nodiscard]] Status& status() const { return *status_; }
    [[nodiscard]] const std::shared_ptr<ConnectionHolder>& holder() const { return holder_; }
    [[nodiscard]] SubscriptionStats stats() const;
    /// Fails if the subscription is paused or has failed, or if too many of its handlers hang.
    [[nodiscard]] Result<void> health() const;

private:
    using Batch = Lanes::Batch;
    class TimeoutTask;

    /// What a worker keeps during one step.
    struct Shift {
        Admission::Share share;
        std::atomic<bool>& is_blocking;
        /// The delivery that the source fills in.
        Delivery message = {};
        /// When to step again, if the step runs out of work.
        Instant next = Instant::max();
        /// Whether the last read has found no message.
        bool is_at_end = false;
        /// Set until the source has been told that time has passed since the last delivery.
        bool has_waited = false;
        /// Set once a handler has timed out, since the pool has then replaced this thread.
        bool is_replaced = false;
        /// Set if that handler had not yet returned when it timed out.
        bool is_overdue = false;
        /// What is to be handled after the present call. See `Timeouts::begin`.
        Batch followers = {};
    };

    Step run(Shift& shift, Instant now, std::size_t limit);
    /// Each of these makes one call of the handler, or returns false if it has none to make.
    bool deliver_next(Shift& shift);
    bool deliver_unqueued(Shift& shift);
    bool deliver_batch(Batch batch, Shift& shift);
    bool run_again(Shift& shift);
    void obey(Source::Controls controls);
    /// Reads from the source into the lanes, and takes a batch from there.
    Batch gather(Shift& shift);
    /// Reads one message for `gather`. Returns false if there is none.
    bool read_into_lanes(const Lanes::Need& need, Shift& shift);
    /// Returns whether another message may be read from the source. After a handler has asked for a
    /// seek, reading stops until no message is in flight. At that point this function calls
    /// `Source::resume`, which ends the seek.
    bool may_read();
    /// Keeps a batch that `Admission` has refused. Nothing more is read until it has gone.
    void hold(Batch batch, bool goes_first);
    /// Gets another worker ready to take the next message, in case the coming call blocks.
    void call_for_help();
    /// Returns the time at which a worker that found no more messages should step again. Within
    /// `Settings::spin` of the last delivery, that is `now`, so the worker keeps polling.
    std::optional<Instant> spin(Instant now, bool worked);
    /// Counts a step as running, unless the subscription is halted or closed. Returns how many are,
    /// apart from those that are overdue.
    std::size_t enter_step();
    void leave_step(bool is_overdue);

    /// Calls the handler, and settles what it has answered in time.
    void deliver(Deliveries deliveries, Shift& shift);
    /// Calls the handler. The messages that it has deferred, or that have timed out, are then
    /// marked as `deferred`.
    void call(Deliveries deliveries, Shift& shift);
    void call_with_timeout(Deliveries deliveries, Shift& shift);
    /// Settles the calls whose time is up, and returns when the next one's will be.
    Step expire(Instant now);
    /// Calls the handler for the rerun's next messages, if that is needed, and tries to settle
    /// them.
    void call_and_settle(Rerun& rerun, const ValueLock* lock, Shift& shift);
    /// Settles deliveries that have an outcome. If they cannot be settled as they are, it moves
    /// them into a rerun. Otherwise they stop counting as in flight, even if the source has refused
    /// them. Unless `is_worker`, nobody may be about to look for more work.
    SettleResult settle(Deliveries deliveries, bool is_worker);
    /// Does `settle`, but leaves messages that cannot be settled where they are.
    SettleResult try_settle(Deliveries deliveries, const ValueLock* lock, bool is_worker);
    void put_rerun(Rerun rerun);
    void abandon(const Batch& batch);

    // These are constant after construction.
    Settings settings_;
    std::shared_ptr<Source> source_;
    std::shared_ptr<Status> status_;
    std::shared_ptr<ConnectionHolder> holder_;
    std::shared_ptr<Clock> clock_;
    std::shared_ptr<Scheduler> scheduler_;
    std::shared_ptr<StopTimer> stop_timer_;
    /// Whether messages go from the source to the handler without being queued. That needs no
    /// batches and no ordering.
    bool is_unqueued_;
    /// Whether only one thread ever reads. A handler then gets a message that is not queued as a
    /// view into the source's memory.
    bool has_one_reader_;
    /// Whether the source gathers settlements in memory, as a durable subscription on a file does.
    bool has_ledger_;
    /// These two are null without a `timeout`.
    std::unique_ptr<Timeouts> timeouts_;
    std::shared_ptr<Task> timeout_task_;

    // These are thread-safe themselves.
    InFlight in_flight_;
    Lanes lanes_;
    Admission admission_;
    Reruns reruns_;
    Caller caller_;
    Settler settler_;
    Pace pace_;

    /// Serialises the workers' calls that read from the source, or that add to `lanes_`.
    Mutex read_mutex_;
    /// Whether `lanes_` has been used although `is_unqueued_` is set.
    std::atomic<bool> uses_lanes_{false};
    /// Whether a step has run out of work since the last one began.
    std::atomic<bool> has_run_dry_{false};
    std::atomic<Instant> last_step_{};
    /// Whether `call_for_help` has asked for a step since the last one began.
    std::atomic<bool> has_set_look_{false};

    /// Whether reading is paused for a seek. It is set when a delivery that asks for a seek reaches
    /// `settle`, or an operator has moved the subscription, and cleared once no message is in
    /// flight.
    std::atomic<bool> seeking_{false};
    /// The sequence of the message whose handler asked for the seek, once that is settled. Queued
    /// messages with lower sequences are still delivered, and the others are abandoned.
    static constexpr Sequence no_seek = std::numeric_limits<Sequence>::max();
    std::atomic<Sequence> seek_origin_{no_seek};
    std::atomic<Instant> spin_until_{};

    mutable Mutex mutex_;
    std::list<Batch> held_ SF_GUARDED_BY(mutex_);
    /// Whether `held_` has any. It is atomic because it is read before every delivery.
    std::atomic<bool> has_held_{false};
    std::size_t running_ SF_GUARDED_BY(mutex_) = 0;
    bool closed_ SF_GUARDED_BY(mutex_) = false;
    bool is_released_ SF_GUARDED_BY(mutex_) = false;
};

/// The messages of a batch, as `Deliveries` needs them.
std::vector<Delivery*> pointers_to(const Lanes::Batch& batch);

}  // namespace streamfile::detail
