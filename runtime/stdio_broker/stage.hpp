#pragma once

#include <streamfile/stdio_broker.hpp>

#include "engine/threads/mutex.hpp"
#include "runtime/delivery/owned_record.hpp"
#include "runtime/stdio_broker/pipe_output.hpp"
#include "runtime/timers/timer_wheel.hpp"

#include <atomic>
#include <deque>
#include <map>
#include <unordered_map>

namespace streamfile::detail {

/// Holds each message from the moment its line is read until it is settled, and hands the lines
/// that result to the output. If a subscription has stopped, its messages are written out for a
/// later stage, under the key that the subscription uses for retry copies.
///
/// As a task, the stage sends retry copies when they fall due, and ends the subscriptions when the
/// input is used up. Thread-safe.
class Stage final : public Task, public std::enable_shared_from_this<Stage> {
public:
    Stage(const StdioBrokerOptions& options, std::shared_ptr<PipeOutput> output,
          const AppEnvironment& environment, std::string run_id);

    /// Every subscription must be made before the app runs.
    Result<std::shared_ptr<Source>> subscribe(const Settings& settings,
                                              std::shared_ptr<Status> status);
    [[nodiscard]] bool has_subscriptions() const { return !inboxes_.empty(); }
    [[nodiscard]] bool reads(std::string_view key) const { return by_key_.contains(key); }

    // Only the thread that reads the input may call the next three functions.

    /// Takes a record for the subscriptions that read its key, or for all of them if it has no key.
    /// If `sequence` is empty, the record is numbered one higher than the subscription's previous
    /// record.
    ///
    /// Records reach the subscriptions' queues in batches: when enough have gathered, or at the
    /// next `hand_over`. If each were queued at once, the input thread and the handlers would spend
    /// most of their time waking each other.
    void accept(Record record, std::optional<Sequence> sequence);
    /// Moves the accepted records into their subscriptions' queues.
    void hand_over();
    /// Notes that no more records will come. Call `hand_over` first.
    void end_input();

    /// Whether more input should be read. `room_wakeup` is notified when that may have become true.
    [[nodiscard]] bool has_room();
    [[nodiscard]] const std::shared_ptr<Wakeup>& room_wakeup() const { return room_wakeup_; }

    struct Sent {
        Committed committed;
        PipeOutput::Mark mark{};
    };
    /// Publishes the records without waiting for their lines to reach standard output. To wait,
    /// pass the result's `mark` to `PipeOutput::wait_until_written`.
    Result<Sent> publish(const Commit& records);

    Step step(Instant now, std::size_t limit) override;
    /// Writes out every unsettled message for a later stage. The app must be stopping, and `step`
    /// must already have sent all retry copies that were waiting out a delay.
    void close();

private:
    class InboxSource;

    struct Message {
        /// Identifies the message within the stage. Messages are numbered from 1, as they are
        /// queued.
        std::uint64_t number = 0;
        std::shared_ptr<const OwnedRecord> record;
    };

    /// The messages of one subscription.
    struct Inbox {
        // Constant after construction.
        Settings settings;
        std::shared_ptr<Status> status;

        /// The messages that the dispatcher has not taken yet.
        std::deque<Message> queue SF_GUARDED_BY(&Stage::mutex_) = {};
        /// The messages that the dispatcher has taken and not settled, by number.
        std::map<std::uint64_t, std::shared_ptr<const OwnedRecord>> taken
            SF_GUARDED_BY(&Stage::mutex_) = {};
        /// How many of this subscription's retry copies are in `Stage::waiting_`, not yet due.
        std::size_t waiting_copies SF_GUARDED_BY(&Stage::mutex_) = 0;

        // Only the thread that reads the input uses these.
        /// The records that `accept` has collected for the next `hand_over`.
        std::vector<std::shared_ptr<const OwnedRecord>> arrived = {};
        Sequence last_sequence = 0;

        [[nodiscard]] std::string_view copy_key() const {
            return settings.out_retry_key ? *settings.out_retry_key : settings.key;
        }
    };

    struct WaitingCopy {
        OwnedRecord record;
        Inbox* sender = nullptr;
    };

    std::optional<Message> take(Inbox& inbox);
    bool settle(Inbox& inbox, Deliveries deliveries);

    // The following functions collect their output in `lines_`. Call `flush` before unlocking.

    void settle(Inbox& inbox, const Delivery& delivery) SF_REQUIRES(mutex_);
    void enqueue(Inbox& inbox, std::shared_ptr<const OwnedRecord> record) SF_REQUIRES(mutex_);
    Message dequeue(Inbox& inbox) SF_REQUIRES(mutex_);
    /// Gives the record the next sequence of its key, and writes it out. The exception is a record
    /// whose key this stage reads, when `StdioBrokerOptions::loopback` is set. That record is
    /// queued for `addressee`, or for every subscription of the key if `addressee` is null.
    Sequence send(Record record, Inbox* addressee = nullptr) SF_REQUIRES(mutex_);
    Sequence send(const PendingRecord& pending) SF_REQUIRES(mutex_);
    /// Sends a retry copy for the subscription `sender`. If the copy loops back to the key that
    /// `sender` reads, only `sender` gets it, and not the other subscriptions of that key.
    void send_copy(Inbox& sender, Record record) SF_REQUIRES(mutex_);
    /// Writes out a message that this stage will not handle, so that a later stage can. It goes
    /// under the key that the subscription uses for its retry copies.
    void pass_on(const Inbox& inbox, Record record) SF_REQUIRES(mutex_);
    void pass_queue_on(Inbox& inbox) SF_REQUIRES(mutex_);
    /// Sends up to `limit` of the waiting retry copies that are due, and returns how many it sent.
    std::size_t send_due(Instant now, std::size_t limit) SF_REQUIRES(mutex_);
    Sequence next_sequence(std::string_view key) SF_REQUIRES(mutex_);
    void write(const Record& record) SF_REQUIRES(mutex_);
    /// Hands `lines_` to the output.
    PipeOutput::Mark flush() SF_REQUIRES(mutex_);
    /// Whether the input has ended, and no message is left that could still be settled.
    [[nodiscard]] bool is_done() const SF_REQUIRES(mutex_);

    // Constant after construction.
    StdioBrokerOptions options_;
    std::shared_ptr<PipeOutput> output_;
    std::shared_ptr<Clock> clock_;
    std::shared_ptr<Control> control_;
    /// The `MessageId::origin` of all messages in this run.
    std::string run_id_;
    std::shared_ptr<Wakeup> room_wakeup_ = std::make_shared<Wakeup>();

    // Only `subscribe` adds to these, before the app runs.
    std::deque<Inbox> inboxes_;
    std::map<std::string, std::vector<Inbox*>, std::less<>> by_key_;

    /// The size of the records in every `Inbox::arrived`. Only the thread that reads the input uses
    /// it.
    std::size_t arrived_bytes_ = 0;

    mutable Mutex mutex_;
    std::uint64_t last_number_ SF_GUARDED_BY(mutex_) = 0;
    /// For each key, the sequence of the last record that the stage has sent.
    std::map<std::string, Sequence, std::less<>> last_sequences_ SF_GUARDED_BY(mutex_);
    /// Has a timer for each copy in `waiting_`.
    TimerWheel wheel_ SF_GUARDED_BY(mutex_);
    /// The retry copies that are not due yet, by the number of their message.
    std::unordered_map<std::uint64_t, WaitingCopy> waiting_ SF_GUARDED_BY(mutex_);
    std::string lines_ SF_GUARDED_BY(mutex_);
    bool closed_ SF_GUARDED_BY(mutex_) = false;

    // These two change only under `mutex_`. They are atomic so that `has_room` needs no lock.
    std::atomic<std::size_t> queued_bytes_{0};
    std::atomic<std::size_t> waiting_bytes_{0};
    /// Set once, by the thread that reads the input.
    std::atomic<bool> input_ended_{false};
};

}  // namespace streamfile::detail
