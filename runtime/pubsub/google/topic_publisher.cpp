#include "runtime/pubsub/google/topic_publisher.hpp"

#include <google/cloud/grpc_options.h>
#include <google/cloud/pubsub/options.h>
#include <future>

namespace streamfile::detail::pubsub {
namespace {

constexpr std::size_t max_pending_bytes = std::size_t{64} << 20;
constexpr std::size_t keyed_messages_per_client = 50'000;

Result<Appended> result_of(const cloud::StatusOr<std::string>& id, const std::string& topic) {
    if (id) return Appended{number_of(*id)};
    Error error = error_of(id.status(), "publish to " + topic);
    if (is_transient(id.status())) error.code = ErrorCode::outcome_unknown;
    return tl::unexpected(std::move(error));
}

}  // namespace

TopicPublisher::TopicPublisher(cloud::pubsub::Topic topic, cloud::Options options,
                               std::chrono::milliseconds timeout)
    : topic_(std::move(topic)),
      options_(std::move(options)),
      pending_(std::make_shared<std::atomic<std::size_t>>()) {
    namespace client = cloud::pubsub;
    options_.set<client::MessageOrderingOption>(true)
        .set<client::MaxHoldTimeOption>(std::chrono::milliseconds{1})
        .set<client::MaxPendingBytesOption>(max_pending_bytes)
        .set<client::FullPublisherActionOption>(client::FullPublisherAction::kBlocks)
        .set<client::RetryPolicyOption>(client::LimitedTimeRetryPolicy{timeout}.clone());
}

Completions::Wait TopicPublisher::publish(Message message) {
    const std::string key = message.ordering_key;
    cloud::pubsub::MessageBuilder builder;
    builder.SetData(std::move(message.data)).SetOrderingKey(key);
    for (auto& [name, value] : message.attributes) builder.SetAttribute(name, std::move(value));
    std::promise<Result<Appended>> promise;
    const std::shared_future<Result<Appended>> result = promise.get_future();

    const Lock lock{mutex_};
    if (!client_ || keyed_messages_ >= keyed_messages_per_client) renew();
    if (!key.empty()) {
        ++keyed_messages_;
        // After a failed publish, Google's client refuses all messages with that ordering key until
        // `ResumePublish` is called.
        client_->ResumePublish(key);
    }
    ++*pending_;
    client_->Publish(std::move(builder).Build())
        .then([promise = std::move(promise), pending = pending_,
               topic = topic_.FullName()](auto id) mutable {
            promise.set_value(result_of(id.get(), topic));
            SF_ASSERT(*pending > 0);
            if (--*pending == 0) pending->notify_all();
        });
    return [result] { return result.get(); };
}

void TopicPublisher::renew() {
    while (const std::size_t count = *pending_) pending_->wait(count);
    client_.emplace(cloud::pubsub::MakePublisherConnection(topic_, options_));
    keyed_messages_ = 0;
}

}  // namespace streamfile::detail::pubsub
