#pragma once

#include "runtime/broker/completions.hpp"
#include "runtime/pubsub/service/message.hpp"

#include <span>

// The interface through which the broker uses Pub/Sub. The client for Google's service and a test's
// stand-in both implement it. Topics and subscriptions in the broker's own Google Cloud project
// have short names here, such as `orders`. Those of other projects have full paths.
namespace streamfile::detail::pubsub {

struct DeadLetterPolicy {
    std::string topic;
    std::uint32_t max_attempts = 0;

    bool operator==(const DeadLetterPolicy&) const = default;
};

struct SubscriptionConfig {
    std::string topic;
    /// Whether messages with one ordering key come in order.
    bool ordered = false;
    std::optional<DeadLetterPolicy> dead_letter = {};
};

enum class Answer : std::uint8_t { ack, nack };

struct Reply {
    std::string ack_id;
    Answer answer = Answer::nack;
    /// Whether to wait for the service to confirm the answer. It has no effect without exactly-once
    /// delivery, because the service then confirms nothing.
    bool confirm = false;
};

/// Receives the messages and events of a `Pull`, on any thread.
class Listener {
public:
    virtual ~Listener() = default;

    virtual void arrived(std::span<const Received> messages) = 0;
    virtual void connected() = 0;
    /// The pull has lost its connection, and keeps trying to get it back.
    virtual void interrupted(const Error& error) = 0;
    /// The pull has failed for good, and no more messages will arrive.
    virtual void failed(const Error& error) = 0;
    virtual void warn(std::string_view message) = 0;
};

/// Takes the messages of one subscription, and keeps each leased until it is answered.
class Pull {
public:
    virtual ~Pull() = default;

    virtual Result<void> start() = 0;
    /// Stops receiving, so that no message arrives once this has returned. Until `close`, the pull
    /// goes on extending leases and sending acks and nacks.
    virtual void stop() = 0;
    /// Stops the pull, and sends the acks and nacks that are queued. The leases of unanswered
    /// messages are left to run out.
    virtual void close() = 0;

    // The remaining functions are thread-safe.

    /// Returns whether the message is still leased. If its lease has run out, the pull forgets the
    /// message, which then needs no answer.
    virtual bool keep_if_leased(const std::string& ack_id) = 0;
    /// Sends the replies, and returns one result for each. The call waits only for the replies that
    /// the service is to confirm (see `Reply::confirm`). Every other reply gets a successful result
    /// at once, and if sending it fails later, the listener gets a warning. After `close`, all
    /// replies fail.
    virtual std::vector<Result<void>> answer(std::span<const Reply> replies) = 0;
};

/// The calls that the broker makes to Pub/Sub. Thread-safe.
class Service {
public:
    virtual ~Service() = default;

    /// Creating a topic or a subscription that exists succeeds, and changes nothing. A new
    /// subscription has no dead-letter policy.
    virtual Result<void> create_topic(const std::string& topic) = 0;
    virtual Result<void> create_subscription(const std::string& name, const std::string& topic,
                                             bool ordered) = 0;
    virtual Result<SubscriptionConfig> find_subscription(const std::string& name) = 0;
    virtual Result<void> set_policy(const std::string& name, const DeadLetterPolicy& policy) = 0;
    virtual Result<bool> has_subscriptions(const std::string& topic) = 0;

    /// The listener must outlive the pull.
    virtual std::unique_ptr<Pull> pull(const std::string& name, Listener& listener) = 0;
    /// Starts to publish a message, and returns a function that waits for the result. It may
    /// block while many earlier messages have no result yet.
    virtual Completions::Wait publish(const std::string& topic, Message message) = 0;
};

}  // namespace streamfile::detail::pubsub
