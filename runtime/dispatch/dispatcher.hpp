#pragma once

#include "engine/threads/mutex.hpp"
#include "runtime/broker/connection.hpp"
#include "runtime/dispatch/caller.hpp"
#include "runtime/dispatch/in_flight.hpp"
#include "runtime/dispatch/settler.hpp"

namespace streamfile::detail {

/// Runs one subscription on any broker: each step takes messages from the source, through the
/// handler, to their settlement. Each worker is a thread that steps it.
class Dispatcher final : public Task, public std::enable_shared_from_this<Dispatcher> {
public:
    struct Parts {
        Settings settings;
        Handlers handlers;
        std::shared_ptr<Source> source;
        std::shared_ptr<Status> status;
        /// Of the subscription's own broker.
        std::shared_ptr<ConnectionHolder> holder;
        /// For jitter.
        std::uint64_t seed = 0;
    };

    Dispatcher(Parts parts, const AppEnvironment& environment);

    Step step(Instant now, std::size_t limit) override;
    [[nodiscard]] std::size_t threads() const override { return settings_.workers; }
    [[nodiscard]] std::vector<Input> inputs() override { return source_->inputs(); }

    /// Moves a delivery that is with the handler into something that can outlive the call.
    std::unique_ptr<Deferral> defer(Delivery& delivery);
    /// Any thread. False if it is too late.
    bool settle(Deliveries deliveries);

    /// Whether the subscription takes no more messages.
    [[nodiscard]] bool is_halted() const {
        return status_->control().stopping() || status_->is_over();
    }
    /// How many steps, and so at most how many handlers, are running.
    [[nodiscard]] std::size_t running() const;
    [[nodiscard]] std::size_t in_flight() const { return in_flight_.messages(); }
    /// Gives back, unsettled, what no worker has taken.
    void abandon_queue() { abandon(in_flight_.take_from(0)); }
    /// Lets go of the handler and the subscription, as soon as no step is running.
    void close();

    [[nodiscard]] const Settings& settings() const { return settings_; }
    [[nodiscard]] const Source& source() const { return *source_; }
    [[nodiscard]] Status& status() const { return *status_; }
    [[nodiscard]] const std::shared_ptr<ConnectionHolder>& holder() const { return holder_; }
    [[nodiscard]] SubscriptionStats stats() const;

private:
    Step run(Instant now, std::size_t limit);
    Step run_under_isolation_lock(Instant now, std::size_t limit, bool alone);
    /// These two give false, and perhaps set `next`, if there is nothing to deliver now.
    bool deliver_view(bool alone);
    bool deliver_queued(bool alone, Instant& next);
    InFlight::Batch gather(bool alone, Instant& next);
    bool may_read();
    void deliver(Deliveries deliveries);
    void abandon(const InFlight::Batch& batch);

    /// Stays alone in the gate while a token holds the message, for a limited time.
    bool keep_isolation();
    /// When a kept gate will be left. Nothing if it is not kept, or is left by this call.
    std::optional<Instant> kept_until(Instant now);
    Instant spin(Instant now, bool worked);
    bool enter_step();
    void leave_step();

    Settings settings_;
    std::shared_ptr<Source> source_;
    std::shared_ptr<Status> status_;
    std::shared_ptr<ConnectionHolder> holder_;
    std::shared_ptr<IsolationLock> isolation_;
    std::shared_ptr<Clock> clock_;
    /// Whether the handler is given the source's own bytes, with no queue between.
    bool direct_;

    InFlight in_flight_;
    Caller caller_;
    Settler settler_;

    /// Held while a worker reads into the queue.
    Mutex read_mutex_;
    Delivery view_;

    std::atomic<bool> seeking_{false};
    /// The message that asked for the seek. Those before it in the queue are still delivered.
    std::atomic<Sequence> seeker_{0};
    std::atomic<Instant> spin_until_{};

    mutable Mutex mutex_;
    std::size_t running_ SF_GUARDED_BY(mutex_) = 0;
    bool closed_ SF_GUARDED_BY(mutex_) = false;
    std::optional<Instant> gate_kept_until_ SF_GUARDED_BY(mutex_);
    bool waits_for_tokens_ SF_GUARDED_BY(mutex_) = true;
};

}  // namespace streamfile::detail
