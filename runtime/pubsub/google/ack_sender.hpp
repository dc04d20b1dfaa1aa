#pragma once

#include <streamfile/pubsub_broker.hpp>

#include "engine/threads/mutex.hpp"
#include "runtime/pubsub/google/calls.hpp"
#include "runtime/pubsub/service/service.hpp"

#include <atomic>
#include <future>
#include <stop_token>
#include <thread>
#include <unordered_map>

namespace streamfile::detail::pubsub {

/// Sends a subscription's acks and nacks in batches, and extends the leases of its unanswered
/// messages. An extension that reached the service after a nack would undo the nack, so one thread
/// sends acks, nacks and extensions in order. The exception is a message's first extension, which
/// the function `lease` may send on its caller's thread.
class AckSender {
public:
    AckSender(Route route, PubSubBrokerOptions options, Listener& listener);
    ~AckSender() { close(); }

    Result<void> start();
    /// Makes one last try to send the answers that are waiting, and ends the thread.
    void close();

    // The remaining functions are thread-safe.

    /// Starts to keep these newly arrived messages leased. Under exactly-once delivery it extends
    /// their leases before it returns, to learn whether a lease ran out while its message was on
    /// the way from the service.
    void lease(std::span<const Received> messages);
    /// Returns whether the message is still leased. If its lease has run out, the message is
    /// forgotten.
    bool keep_if_leased(const std::string& ack_id);
    void set_exactly_once(bool on) { exactly_once_ = on; }
    /// Blocks until fewer messages and bytes are leased than flow control allows. Returns false if
    /// `stop` is requested.
    bool wait_for_room(const std::stop_token& stop);
    /// Queues the replies, and returns one result for each. It waits for the service only for
    /// replies that ask for confirmation, and only under exactly-once delivery.
    std::vector<Result<void>> answer(std::span<const Reply> replies);

private:
    struct Lease {
        /// When the lease is next to be extended.
        Instant due;
        Instant expires;
        std::size_t bytes = 0;
    };
    /// An ack, a nack or a lease extension for one message.
    struct Update {
        std::string ack_id;
        /// For a lease extension, how long the lease is to last from now. It is 0 for a nack, and
        /// empty for an ack.
        std::optional<std::chrono::seconds> extension;
        /// When to stop trying.
        Instant deadline;
        std::optional<std::promise<Result<void>>> confirmation = {};
        cloud::Status status = {};
    };

    /// The body of the sender's thread.
    void run();
    /// Sends the updates in as few calls as possible, and sets the status of each.
    void send(std::span<Update> updates) const SF_EXCLUDES(mutex_);
    /// Makes one call for updates that all have the same `extension`.
    [[nodiscard]] cloud::Status call(std::span<const Update> updates) const;
    /// Reports the results of acks and nacks that were sent, and removes them from `updates`. An
    /// update that failed and is worth another try stays in `updates`, and is not reported yet.
    void complete(std::vector<Update>& updates, bool is_last_try);
    void extend_leases();
    /// Sends the extensions, and records each result in its lease.
    void extend(std::span<Update> updates);
    [[nodiscard]] std::chrono::milliseconds extension_period() const;
    /// Forgets the lease, if there is one.
    void release(const std::string& ack_id) SF_REQUIRES(mutex_);

    // Constant after construction.
    Route route_;
    PubSubBrokerOptions options_;
    Listener& listener_;

    /// Whether the subscription has exactly-once delivery, as the service last reported.
    std::atomic<bool> exactly_once_{false};

    Mutex mutex_;
    /// The sender's thread waits on this for answers to send.
    Condition work_;
    /// Notified when a lease is released, for `wait_for_room`.
    Condition room_;
    /// The lease of each message, by ack id.
    std::unordered_map<std::string, Lease> leases_ SF_GUARDED_BY(mutex_);
    std::size_t leased_bytes_ SF_GUARDED_BY(mutex_) = 0;
    /// The acks and nacks that the sender's thread has not taken yet.
    std::vector<Update> answers_ SF_GUARDED_BY(mutex_);
    bool closing_ SF_GUARDED_BY(mutex_) = false;

    /// Only `start` and `close` use this, and they never run at the same time.
    std::thread thread_;
};

}  // namespace streamfile::detail::pubsub
