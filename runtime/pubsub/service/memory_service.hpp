#pragma once

#include <streamfile/pubsub_broker.hpp>

#include "engine/threads/mutex.hpp"
#include "runtime/pubsub/service/service.hpp"

#include <list>

namespace streamfile::detail::pubsub {

/// An in-memory Pub/Sub for `TestApp`. Every topic exists and keeps all its messages, and a new
/// subscription starts at its topic's first message. Delivery counts are exact, and no lease runs
/// out. The class has no thread and no timer, and is thread-safe.
class MemoryService final : public Service {
public:
    MemoryService(std::string project, PubSubBrokerOptions options, std::shared_ptr<Clock> clock);

    Result<void> create_topic(const std::string& /*topic*/) override { return {}; }
    Result<void> create_subscription(const std::string& name, const std::string& topic,
                                     bool ordered) override;
    Result<SubscriptionConfig> find_subscription(const std::string& name) override;
    Result<void> set_policy(const std::string& name, const DeadLetterPolicy& policy) override;
    /// Always true: a test can read any topic, so a topic without subscriptions loses no messages.
    Result<bool> has_subscriptions(const std::string& /*topic*/) override { return true; }
    std::unique_ptr<Pull> pull(const std::string& name, Listener& listener) override;
    Completions::Wait publish(const std::string& topic, Message message) override;

    /// Passes every message that can be delivered now to its listener, and returns whether there
    /// was any.
    bool deliver();
    [[nodiscard]] std::vector<Received> published(const std::string& topic);

private:
    class MemoryPull;

    struct MemorySubscription {
        SubscriptionConfig config;
        /// Null unless a pull is running.
        Listener* listener = nullptr;
        /// How many of the topic's messages have been copied to `waiting`.
        std::size_t taken = 0;
        std::list<Received> waiting = {};
        /// The messages that are delivered and not answered, by ack id.
        std::map<std::string, Received> leased = {};
    };

    /// Adds a message to a topic, and returns its id.
    Sequence append(const std::string& topic, Message message) SF_REQUIRES(mutex_);
    /// Leases and returns as many waiting messages as flow control and ordering allow.
    std::vector<Received> lease(MemorySubscription& subscription) SF_REQUIRES(mutex_);
    void answer(const std::string& name, const Reply& reply) SF_REQUIRES(mutex_);

    // Constant after construction.
    std::string project_;
    PubSubBrokerOptions options_;
    std::shared_ptr<Clock> clock_;

    /// Held while `deliver` calls a listener, which must therefore not call back into the service.
    Mutex mutex_;
    std::map<std::string, std::vector<Received>> topics_ SF_GUARDED_BY(mutex_);
    std::map<std::string, MemorySubscription> subscriptions_ SF_GUARDED_BY(mutex_);
    Sequence last_id_ SF_GUARDED_BY(mutex_) = 0;
};

}  // namespace streamfile::detail::pubsub
