#pragma once

#include "runtime/broker/completions.hpp"
#include "runtime/pubsub/service/message.hpp"

#include <span>

// What the broker uses of Pub/Sub: Google's service, or the stand-in of a test. A topic or a
// subscription of the broker's project goes by its short name, and any other by its full path.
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
    /// Whether to wait for the service's word, where it gives one.
    bool confirm = false;
};

/// Hears from a `Pull`, on any thread.
class Listener {
public:
    virtual ~Listener() = default;

    virtual void arrived(std::span<const Received> messages) = 0;
    virtual void connected() = 0;
    /// The pull goes on trying.
    virtual void interrupted(const Error& error) = 0;
    /// No more will arrive.
    virtual void failed(const Error& error) = 0;
    virtual void warn(std::string_view message) = 0;
};

/// Takes the messages of one subscription, and keeps each leased until it is answered.
class Pull {
public:
    virtual ~Pull() = default;

    virtual Result<void> start() = 0;
    /// Nothing arrives once this has returned. Leases and answers go on.
    virtual void stop() = 0;
    /// Stops, sends the answers that wait, and lets the other leases run out.
    virtual void close() = 0;

    // The rest is thread-safe.

    /// False if the message's lease has run out. It is then forgotten, and needs no answer.
    virtual bool keep_if_leased(const std::string& ack_id) = 0;
    /// One result for each reply. Only exactly-once delivery confirms, and the failure of a reply
    /// that is not confirmed goes to the listener.
    virtual std::vector<Result<void>> answer(std::span<const Reply> replies) = 0;
};

/// Thread-safe.
class Service {
public:
    virtual ~Service() = default;

    /// These two leave alone what exists. A new subscription has no dead-letter policy.
    virtual Result<void> create_topic(const std::string& topic) = 0;
    virtual Result<void> create_subscription(const std::string& name, const std::string& topic,
                                             bool ordered) = 0;
    virtual Result<SubscriptionConfig> find_subscription(const std::string& name) = 0;
    virtual Result<void> set_policy(const std::string& name, const DeadLetterPolicy& policy) = 0;
    virtual Result<bool> has_subscriptions(const std::string& topic) = 0;

    /// The listener must outlive the pull.
    virtual std::unique_ptr<Pull> pull(const std::string& name, Listener& listener) = 0;
    /// Blocks only while too much is on its way.
    virtual Completions::Wait publish(const std::string& topic, Message message) = 0;
};

}  // namespace streamfile::detail::pubsub
