#pragma once

#include <streamfile/stdio_broker.hpp>

#include "runtime/delivery/owned_record.hpp"
#include "runtime/stdio_broker/pipe_output.hpp"
#include "runtime/timers/timer_wheel.hpp"

#include <deque>
#include <map>

namespace streamfile::detail {

/// Holds each message from the moment its line is read until what becomes of it has been handed to
/// the output. Whatever it cannot have handled goes out under its subscription's `out_retry` key.
/// As a task it sends copies when they fall due, and ends the subscriptions. Thread-safe.
class Stage final : public Task, public std::enable_shared_from_this<Stage> {
public:
    Stage(const StdioBrokerOptions& options, std::shared_ptr<PipeOutput> output,
          const AppEnvironment& environment, std::string run_id);

    /// All subscriptions come before any other call.
    Result<std::shared_ptr<Source>> subscribe(const Settings& settings,
                                              std::shared_ptr<Status> status);
    [[nodiscard]] bool has_subscriptions() const { return !inboxes_.empty(); }
    [[nodiscard]] bool reads(std::string_view key) const { return by_key_.contains(key); }

    // These three are for the one thread that reads.

    /// Takes a record for those who read its key, or for all if it has none. Without a `sequence`
    /// it follows the one before. It may be held back until `hand_over`, since a lock taken for
    /// every line would leave reader and handler mostly waking each other.
    void accept(Record record, std::optional<Sequence> sequence);
    void hand_over();
    void end_input();

    /// Whether more input should be read. `room_wakeup` is rung when that may have become true.
    [[nodiscard]] bool has_room();
    [[nodiscard]] const std::shared_ptr<Wakeup>& room_wakeup() const { return room_wakeup_; }

    struct Sent {
        Committed committed;
        PipeOutput::Mark mark{};
    };
    Result<Sent> publish(const Commit& records);

    Step step(Instant now, std::size_t limit) override;
    /// Sends on what is not settled. The app must be stopping, and steps must have sent all copies.
    void close();

private:
    class Tap;

    struct Message {
        /// Counts the stage's messages from 1.
        std::uint64_t number = 0;
        std::shared_ptr<const OwnedRecord> record;
    };

    /// The messages of one subscription.
    struct Inbox {
        Settings settings;
        std::shared_ptr<Status> status;
        std::deque<Message> queue = {};
        /// Delivered and not settled.
        std::map<std::uint64_t, std::shared_ptr<const OwnedRecord>> taken = {};
        std::size_t waiting_copies = 0;

        // Of the thread that reads.
        std::vector<std::shared_ptr<const OwnedRecord>> arrived = {};
        Sequence last_sequence = 0;

        [[nodiscard]] std::string_view copy_key() const {
            return settings.out_retry_key ? *settings.out_retry_key : settings.key;
        }
        [[nodiscard]] bool is_halted() const {
            return status->control().stopping() || status->is_over();
        }
    };

    struct WaitingCopy {
        OwnedRecord record;
        Inbox* sender = nullptr;
    };

    std::optional<Message> take(Inbox& inbox);
    bool settle(Inbox& inbox, Deliveries deliveries);

    // The rest needs the lock, and leaves its lines for `flush`.
    void settle(Inbox& inbox, const Delivery& delivery);
    void enqueue(Inbox& inbox, std::shared_ptr<const OwnedRecord> record);
    Message dequeue(Inbox& inbox);
    /// Writes a record or, with loopback, queues it: for `addressee` alone, if there is one.
    Sequence send(Record record, Inbox* addressee = nullptr);
    Sequence send(const PendingRecord& pending);
    void send_copy(Inbox& sender, Record record);
    void pass_on(const Inbox& inbox, Record record);
    void pass_queue_on(Inbox& inbox);
    std::size_t send_due(Instant now, std::size_t limit);
    Sequence next_sequence(std::string_view key);
    void write(const Record& record);
    PipeOutput::Mark flush();
    [[nodiscard]] bool is_done() const;

    StdioBrokerOptions options_;
    std::shared_ptr<PipeOutput> output_;
    std::shared_ptr<Clock> clock_;
    std::shared_ptr<Control> control_;
    std::string run_id_;
    std::shared_ptr<Wakeup> room_wakeup_ = std::make_shared<Wakeup>();
    std::deque<Inbox> inboxes_;
    std::map<std::string, std::vector<Inbox*>, std::less<>> by_key_;
    std::size_t arrived_bytes_ = 0;

    mutable std::mutex mutex_;
    std::uint64_t last_number_ = 0;
    std::map<std::string, Sequence, std::less<>> last_sequences_;
    TimerWheel wheel_;
    std::unordered_map<std::uint64_t, WaitingCopy> waiting_;
    std::string lines_;
    bool closed_ = false;

    // Changed under the lock.
    std::atomic<std::size_t> queued_bytes_{0};
    std::atomic<std::size_t> waiting_bytes_{0};
    std::atomic<bool> input_ended_{false};
};

}  // namespace streamfile::detail
