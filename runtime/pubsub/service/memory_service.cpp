#include "runtime/pubsub/service/memory_service.hpp"

#include "format/errors/try.hpp"

#include <set>

namespace streamfile::detail::pubsub {

class MemoryService::MemoryPull final : public Pull {
public:
    MemoryPull(MemoryService& service, std::string name, Listener& listener)
        : service_(service), name_(std::move(name)), listener_(listener) {}

    Result<void> start() override {
        const Lock lock{service_.mutex_};
        service_.subscriptions_[name_].listener = &listener_;
        return {};
    }
    void stop() override {
        const Lock lock{service_.mutex_};
        service_.subscriptions_[name_].listener = nullptr;
    }
    void close() override { stop(); }

    /// Always true, since no lease runs out in the in-memory service. Locking `service_.mutex_`
    /// here could deadlock: the caller holds `Subscriber::mutex_`, and `MemoryService::deliver`
    /// takes that lock while it holds `service_.mutex_`.
    bool keep_if_leased(const std::string& /*ack_id*/) override { return true; }
    std::vector<Result<void>> answer(std::span<const Reply> replies) override {
        const Lock lock{service_.mutex_};
        for (const Reply& reply : replies) service_.answer(name_, reply);
        return std::vector<Result<void>>(replies.size());
    }

private:
    MemoryService& service_;
    std::string name_;
    Listener& listener_;
};

MemoryService::MemoryService(std::string project, PubSubBrokerOptions options,
                             std::shared_ptr<Clock> clock)
    : project_(std::move(project)), options_(std::move(options)), clock_(std::move(clock)) {}

Result<void> MemoryService::create_subscription(const std::string& name, const std::string& topic,
                                                bool ordered) {
    const Lock lock{mutex_};
    subscriptions_.emplace(name, MemorySubscription{{topic, ordered}});
    return {};
}

Result<SubscriptionConfig> MemoryService::find_subscription(const std::string& name) {
    const Lock lock{mutex_};
    return subscriptions_[name].config;
}

Result<void> MemoryService::set_policy(const std::string& name, const DeadLetterPolicy& policy) {
    const Lock lock{mutex_};
    subscriptions_[name].config.dead_letter = policy;
    return {};
}

std::unique_ptr<Pull> MemoryService::pull(const std::string& name, Listener& listener) {
    return std::make_unique<MemoryPull>(*this, name, listener);
}

Completions::Wait MemoryService::publish(const std::string& topic, Message message) {
    const Lock lock{mutex_};
    const Sequence id = append(topic, std::move(message));
    return [id] { return Appended{id}; };
}

std::vector<Received> MemoryService::published(const std::string& topic) {
    const Lock lock{mutex_};
    return topics_[topic];
}

bool MemoryService::deliver() {
    const Lock lock{mutex_};
    bool delivered = false;
    for (auto& [name, subscription] : subscriptions_) {
        if (subscription.listener == nullptr) continue;
        const std::vector<Received> messages = lease(subscription);
        if (messages.empty()) continue;
        subscription.listener->arrived(messages);
        delivered = true;
    }
    return delivered;
}

Sequence MemoryService::append(const std::string& topic, Message message) {
    topics_[topic].push_back({std::move(message), ++last_id_, clock_->wall()});
    return last_id_;
}

std::vector<Received> MemoryService::lease(MemorySubscription& subscription) {
    const std::vector<Received>& topic = topics_[subscription.config.topic];
    while (subscription.taken < topic.size())
        subscription.waiting.push_back(topic[subscription.taken++]);

    std::size_t bytes = 0;
    std::set<std::string_view> busy_keys;
    const auto count = [&](const Message& message) {
        bytes += message.size_bytes();
        if (subscription.config.ordered && !message.ordering_key.empty()) {
            busy_keys.insert(message.ordering_key);
        }
    };
    for (const auto& [ack_id, received] : subscription.leased) count(received.message);

    std::vector<Received> messages;
    auto next = subscription.waiting.begin();
    while (next != subscription.waiting.end() && bytes < options_.max_outstanding_bytes &&
           subscription.leased.size() < options_.max_outstanding_messages) {
        if (busy_keys.contains(next->message.ordering_key)) {
            ++next;
            continue;
        }
        next->ack_id = std::to_string(next->id);
        if (subscription.config.dead_letter) ++next->delivery_count;
        count(subscription.leased.emplace(next->ack_id, *next).first->second.message);
        messages.push_back(std::move(*next));
        next = subscription.waiting.erase(next);
    }
    return messages;
}

void MemoryService::answer(const std::string& name, const Reply& reply) {
    MemorySubscription& subscription = subscriptions_[name];
    SF_ASSERT(subscription.leased.contains(reply.ack_id));
    Received received = std::move(subscription.leased.extract(reply.ack_id).mapped());
    if (reply.answer == Answer::ack) return;

    const std::optional<DeadLetterPolicy>& policy = subscription.config.dead_letter;
    if (policy && received.delivery_count >= policy->max_attempts) {
        auto& attributes = received.message.attributes;
        attributes["CloudPubSubDeadLetterSourceDeliveryCount"] =
            std::to_string(received.delivery_count);
        attributes["CloudPubSubDeadLetterSourceSubscription"] = name;
        attributes["CloudPubSubDeadLetterSourceSubscriptionProject"] = project_;
        append(policy->topic, std::move(received.message));
    } else {
        const bool keeps_its_place =
            subscription.config.ordered && !received.message.ordering_key.empty();
        subscription.waiting.insert(
            keeps_its_place ? subscription.waiting.begin() : subscription.waiting.end(),
            std::move(received));
    }
}

}  // namespace streamfile::detail::pubsub
