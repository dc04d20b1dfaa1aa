#pragma once

#include <streamfile/pubsub_broker.hpp>

#include "runtime/pubsub/service/service.hpp"

#include <list>

namespace streamfile::detail::pubsub {

/// Pub/Sub for `TestApp`. Every topic exists and keeps all its messages, a subscription starts with
/// the first of them, counts are exact, and no lease runs out. It has no thread and no timer.
class MemoryService final : public Service {
public:
    MemoryService(std::string project, PubSubBrokerOptions options, std::shared_ptr<Clock> clock);

    Result<void> create_topic(const std::string& /*topic*/) override { return {}; }
    Result<void> create_subscription(const std::string& name, const std::string& topic,
                                     bool ordered) override;
    Result<SubscriptionConfig> find_subscription(const std::string& name) override;
    Result<void> set_policy(const std::string& name, const DeadLetterPolicy& policy) override;
    /// True, since the test can read any topic.
    Result<bool> has_subscriptions(const std::string& /*topic*/) override { return true; }
    std::unique_ptr<Pull> pull(const std::string& name, Listener& listener) override;
    Completions::Wait publish(const std::string& topic, Message message) override;

    /// Delivers all that may be delivered, and says whether there was any.
    bool deliver();
    [[nodiscard]] std::vector<Received> published(const std::string& topic);

private:
    class Tap;

    struct Backlog {
        SubscriptionConfig config;
        /// Set while it is pulled.
        Listener* listener = nullptr;
        /// How many of the topic's messages it has taken in.
        std::size_t taken = 0;
        std::list<Received> waiting = {};
        /// By ack id.
        std::map<std::string, Received> leased = {};
    };

    // These need the lock.
    Sequence append(const std::string& topic, Message message);
    std::vector<Received> lease(Backlog& backlog);
    void answer(const std::string& name, const Reply& reply);

    std::string project_;
    PubSubBrokerOptions options_;
    std::shared_ptr<Clock> clock_;

    std::mutex mutex_;
    std::map<std::string, std::vector<Received>> topics_;
    std::map<std::string, Backlog> backlogs_;
    Sequence last_id_ = 0;
};

}  // namespace streamfile::detail::pubsub
