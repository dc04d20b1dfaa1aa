#pragma once

#include "runtime/pubsub/google/calls.hpp"
#include "runtime/pubsub/service/service.hpp"

#include <google/cloud/pubsub/publisher.h>

namespace streamfile::detail::pubsub {

/// Publishes to one topic, in batches, and in order for each ordering key. Thread-safe.
class TopicPublisher {
public:
    TopicPublisher(cloud::pubsub::Topic topic, cloud::Options options,
                   std::chrono::milliseconds timeout);

    Completions::Wait publish(Message message);

private:
    /// The client keeps something for every ordering key that it has seen, so it is replaced from
    /// time to time. All that the old one has is sent first, to keep the order.
    void renew();

    cloud::pubsub::Topic topic_;
    cloud::Options options_;
    /// The messages that are on their way. The client's thread counts them down.
    std::shared_ptr<std::atomic<std::size_t>> pending_;

    std::mutex mutex_;
    std::optional<cloud::pubsub::Publisher> client_;
    std::size_t keyed_messages_ = 0;
};

}  // namespace streamfile::detail::pubsub
