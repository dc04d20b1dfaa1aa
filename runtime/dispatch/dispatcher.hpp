#pragma once

#include "engine/threads/mutex.hpp"
#include "runtime/broker/connection.hpp"
#include "runtime/dispatch/caller.hpp"
#include "runtime/dispatch/in_flight.hpp"
#include "runtime/dispatch/reruns.hpp"
#include "runtime/dispatch/settler.hpp"

namespace streamfile::detail {

/// Runs one subscription, on any broker. Each step takes messages from the source, calls the
/// handler, and settles them. A worker is a thread that steps the dispatcher.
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

    Step step(Instant now, std::size_t limit) override;
    [[nodiscard]] std::size_t threads() const override { return settings_.workers; }
    [[nodiscard]] std::vector<Input> inputs() override { return source_->inputs(); }

    /// Implements `Context::defer`: copies a delivery that a handler is working on into an object
    /// that can outlive the call, and marks the original as deferred.
    std::unique_ptr<Deferral> defer(Delivery& delivery);
    /// Settles deliveries that have an outcome, on any thread. If they cannot be settled as they
    /// are, it moves them into a rerun. Otherwise they stop counting as in flight, even if the
    /// source has refused them.
    SettleResult settle(Deliveries deliveries);

    /// Whether the subscription takes no more messages.
    [[nodiscard]] bool is_halted() const {
        return status_->control().stopping() || status_->is_over();
    }
    /// How many threads are in `step`. At most that many calls of the handler are running.
    [[nodiscard]] std::size_t running() const;
    [[nodiscard]] std::size_t in_flight() const { return in_flight_.messages(); }
    /// Returns the queued messages and the reruns, which no worker has taken, to the source
    /// unsettled.
    void abandon_queue();
    /// Destroys the handler and releases the source. If steps are still running, both are put off
    /// until the last step ends.
    void close();

    [[nodiscard]] const Settings& settings() const { return settings_; }
    [[nodiscard]] const Source& source() const { return *source_; }
    [[nodiscard]] Status& status() const { return *status_; }
    [[nodiscard]] const std::shared_ptr<ConnectionHolder>& holder() const { return holder_; }
    [[nodiscard]] SubscriptionStats stats() const;

private:
    Step run(Instant now, std::size_t limit);
    Step run_under_isolation_lock(Instant now, std::size_t limit, bool alone);
    /// Delivers one message straight from the source's memory. Returns false if there is none.
    bool deliver_view(bool alone);
    /// Delivers one batch from the queue, or returns false if no batch is ready. If a partial batch
    /// is waiting to fill, it sets `next` to the time at which that wait ends.
    bool deliver_queued(bool alone, Instant& next);
    /// Reads from the source into the queue, and takes a batch from there.
    InFlight::Batch gather(bool alone, Instant& next);
    /// Returns whether another message may be read from the source. After a handler has asked for a
    /// seek, reading stops until no message is in flight. At that point this function calls
    /// `Source::resume`, which ends the seek.
    bool may_read();
    void deliver(Deliveries deliveries);
    /// Works on one rerun, or returns false if none is due. It then lowers `next` to the time at
    /// which one will be.
    bool run_again(Instant& next);
    /// Calls the handler for the rerun's next messages, if that is needed, and tries to settle
    /// them.
    void call_and_settle(Rerun& rerun, const ValueLock* lock);
    /// Does `settle`, but leaves messages that cannot be settled where they are.
    SettleResult try_settle(Deliveries deliveries, const ValueLock* lock);
    void put_rerun(Rerun rerun);
    void abandon(const InFlight::Batch& batch);
    /// Whether any message is in flight that does not wait as a rerun.
    [[nodiscard]] bool has_tokens() const { return in_flight() > reruns_.message_count(); }

    /// Called after a step that held the isolation lock exclusively, to run a suspect. If the
    /// handler deferred the suspect and its token is still unsettled, this sets
    /// `isolation_deadline_` and returns true: the lock is to stay held. Always returns false after
    /// `close`, or once an earlier token has missed its deadline.
    bool keep_isolation();
    /// If the isolation lock is still held for a deferred suspect, releases it once the suspect's
    /// token is settled or `isolation_deadline_` has passed. Returns that deadline if the lock
    /// stays held.
    std::optional<Instant> release_isolation_if_due(Instant now);
    /// Returns the time at which a worker that found no more messages should step again. Within
    /// `Settings::spin` of the last delivery, that is `now`, so the worker keeps polling. After
    /// that it is `Instant::max()`, so the worker sleeps.
    Instant spin(Instant now, bool worked);
    /// Counts a step as running and returns true, unless the subscription is halted or closed.
    bool enter_step();
    void leave_step();

    // These are constant after construction.
    Settings settings_;
    std::shared_ptr<Source> source_;
    std::shared_ptr<Status> status_;
    std::shared_ptr<ConnectionHolder> holder_;
    std::shared_ptr<IsolationLock> isolation_;
    std::shared_ptr<Clock> clock_;
    /// Whether messages go straight from the source's memory to the handler, without being copied
    /// or queued. That needs one worker, no batches and no ordering.
    bool direct_;

    // These are thread-safe themselves.
    InFlight in_flight_;
    Reruns reruns_;
    Caller caller_;
    Settler settler_;

    /// Serialises the workers' calls of `Source::next` and `Source::resume`, and their use of
    /// `view_`. When `direct_` is set there is only one worker, which does not take this mutex.
    Mutex read_mutex_;
    /// The delivery that the source fills in. Its record points into the source's memory.
    Delivery view_;

    /// Whether reading is paused for a seek. It is set when a delivery that asks for a seek reaches
    /// `settle`, and cleared once no message is in flight.
    std::atomic<bool> seeking_{false};
    /// The sequence of the message whose handler asked for the seek, once that is settled. Queued
    /// messages with lower sequences are still delivered, and the others are abandoned.
    static constexpr Sequence no_seek = std::numeric_limits<Sequence>::max();
    std::atomic<Sequence> seek_origin_{no_seek};
    std::atomic<Instant> spin_until_{};

    mutable Mutex mutex_;
    std::size_t running_ SF_GUARDED_BY(mutex_) = 0;
    bool closed_ SF_GUARDED_BY(mutex_) = false;
    /// Has a value while the isolation lock is kept for a suspect's token. It is the time at which
    /// the lock is released even if the token is still unsettled.
    std::optional<Instant> isolation_deadline_ SF_GUARDED_BY(mutex_);
    /// Whether the isolation lock is kept while a suspect's token is unsettled. It becomes false
    /// for good the first time that a token is still unsettled at `isolation_deadline_`.
    bool waits_for_tokens_ SF_GUARDED_BY(mutex_) = true;
};

}  // namespace streamfile::detail
