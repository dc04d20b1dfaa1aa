#pragma once

#include <streamfile/pubsub_broker.hpp>

#include "runtime/pubsub/google/calls.hpp"
#include "runtime/pubsub/service/service.hpp"

#include <future>
#include <unordered_map>

namespace streamfile::detail::pubsub {

/// Extends the leases of a subscription's messages, and carries their answers, many to a call. Once
/// `lease` has returned, one thread makes all the calls for a message, so no extension can overtake
/// a nack and undo it.
class AckSender {
public:
    AckSender(Route route, PubSubBrokerOptions options, Listener& listener);
    ~AckSender() { close(); }

    Result<void> start();
    /// Tries once more to send what waits.
    void close();

    // The rest is thread-safe.

    /// Under exactly-once delivery it waits for a first extension, which tells whether a lease has
    /// run out while its message was on the way.
    void lease(std::span<const Received> messages);
    /// As `Pull::keep_if_leased`.
    bool keep_if_leased(const std::string& ack_id);
    void set_exactly_once(bool on) { exactly_once_ = on; }
    /// Until fewer messages are leased than flow control allows. False on a stop.
    bool wait_for_room(const std::stop_token& stop);
    /// As `Pull::answer`.
    std::vector<Result<void>> answer(std::span<const Reply> replies);

private:
    struct Lease {
        /// When to extend it.
        Instant due;
        Instant expires;
        std::size_t bytes = 0;
    };
    struct Errand {
        std::string ack_id;
        /// The message's new deadline, where 0 is a nack. None for an ack.
        std::optional<std::chrono::seconds> extension;
        /// When to stop trying.
        Instant deadline;
        std::optional<std::promise<Result<void>>> confirmation = {};
        cloud::Status status = {};
    };

    void run();
    /// Sends errands, in as few calls as may be, and sets the status of each.
    void send(std::span<Errand> errands) const;
    [[nodiscard]] cloud::Status call(std::span<const Errand> errands) const;
    /// Ends the errands, but for those that are worth another try.
    void conclude(std::vector<Errand>& errands, bool is_last_try);
    void extend_leases();
    /// Sends extensions, and notes in each lease what came of it.
    void extend(std::span<Errand> errands);
    [[nodiscard]] std::chrono::milliseconds extension_period() const;
    /// Needs the lock. Forgets the lease, if there is one.
    void release(const std::string& ack_id);

    Route route_;
    PubSubBrokerOptions options_;
    Listener& listener_;
    std::atomic<bool> exactly_once_{false};

    std::mutex mutex_;
    std::condition_variable wake_;
    std::condition_variable_any room_;
    std::unordered_map<std::string, Lease> leases_;
    std::size_t leased_bytes_ = 0;
    std::vector<Errand> answers_;
    bool closing_ = false;
    std::thread thread_;
};

}  // namespace streamfile::detail::pubsub
