#include "runtime/pubsub/service/memory_service.hpp"

#include "format/errors/try.hpp"

#include <set>

namespace streamfile::detail::pubsub {

class MemoryService::Tap final : public Pull {
public:
    Tap(MemoryService& service, std::string name, Listener& listener)
        : service_(service), name_(std::move(name)), listener_(listener) {}

    Result<void> start() override {
        const std::scoped_lock lock{service_.mutex_};
        service_.backlogs_[name_].listener = &listener_;
        return {};
    }
    void stop() override {
        const std::scoped_lock lock{service_.mutex_};
        service_.backlogs_[name_].listener = nullptr;
    }
    void close() override { stop(); }

    bool keep_if_leased(const std::string& /*ack_id*/) override { return true; }
    std::vector<Result<void>> answer(std::span<const Reply> replies) override {
        const std::scoped_lock lock{service_.mutex_};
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
    const std::scoped_lock lock{mutex_};
    backlogs_.emplace(name, Backlog{{topic, ordered}});
    return {};
}

Result<SubscriptionConfig> MemoryService::find_subscription(const std::string& name) {
    const std::scoped_lock lock{mutex_};
    return backlogs_[name].config;
}

Result<void> MemoryService::set_policy(const std::string& name, const DeadLetterPolicy& policy) {
    const std::scoped_lock lock{mutex_};
    backlogs_[name].config.dead_letter = policy;
    return {};
}

std::unique_ptr<Pull> MemoryService::pull(const std::string& name, Listener& listener) {
    return std::make_unique<Tap>(*this, name, listener);
}

Completions::Wait MemoryService::publish(const std::string& topic, Message message) {
    const std::scoped_lock lock{mutex_};
    return [id = append(topic, std::move(message))] { return Appended{id}; };
}

std::vector<Received> MemoryService::published(const std::string& topic) {
    const std::scoped_lock lock{mutex_};
    return topics_[topic];
}

bool MemoryService::deliver() {
    const std::scoped_lock lock{mutex_};
    bool delivered = false;
    for (auto& [name, backlog] : backlogs_) {
        if (backlog.listener == nullptr) continue;
        const std::vector<Received> messages = lease(backlog);
        if (messages.empty()) continue;
        backlog.listener->arrived(messages);
        delivered = true;
    }
    return delivered;
}

Sequence MemoryService::append(const std::string& topic, Message message) {
    topics_[topic].push_back({std::move(message), ++last_id_, clock_->wall()});
    return last_id_;
}

std::vector<Received> MemoryService::lease(Backlog& backlog) {
    const std::vector<Received>& topic = topics_[backlog.config.topic];
    while (backlog.taken < topic.size()) backlog.waiting.push_back(topic[backlog.taken++]);

    std::size_t bytes = 0;
    std::set<std::string_view> busy_keys;
    const auto count = [&](const Message& message) {
        bytes += message.size_bytes();
        if (backlog.config.ordered && !message.ordering_key.empty()) {
            busy_keys.insert(message.ordering_key);
        }
    };
    for (const auto& [ack_id, received] : backlog.leased) count(received.message);

    std::vector<Received> messages;
    auto next = backlog.waiting.begin();
    while (next != backlog.waiting.end() && bytes < options_.max_outstanding_bytes &&
           backlog.leased.size() < options_.max_outstanding_messages) {
        if (busy_keys.contains(next->message.ordering_key)) {
            ++next;
            continue;
        }
        next->ack_id = std::to_string(next->id);
        if (backlog.config.dead_letter) ++next->counted;
        count(backlog.leased.emplace(next->ack_id, *next).first->second.message);
        messages.push_back(std::move(*next));
        next = backlog.waiting.erase(next);
    }
    return messages;
}

void MemoryService::answer(const std::string& name, const Reply& reply) {
    Backlog& backlog = backlogs_[name];
    Received received = std::move(backlog.leased.extract(reply.ack_id).mapped());
    if (reply.answer == Answer::ack) return;

    const std::optional<DeadLetterPolicy>& policy = backlog.config.dead_letter;
    if (policy && received.counted >= policy->max_attempts) {
        auto& attributes = received.message.attributes;
        attributes["CloudPubSubDeadLetterSourceDeliveryCount"] = std::to_string(received.counted);
        attributes["CloudPubSubDeadLetterSourceSubscription"] = name;
        attributes["CloudPubSubDeadLetterSourceSubscriptionProject"] = project_;
        append(policy->topic, std::move(received.message));
    } else {
        const bool keeps_its_place =
            backlog.config.ordered && !received.message.ordering_key.empty();
        backlog.waiting.insert(keeps_its_place ? backlog.waiting.begin() : backlog.waiting.end(),
                               std::move(received));
    }
}

}  // namespace streamfile::detail::pubsub
