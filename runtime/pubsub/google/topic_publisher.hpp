#pragma once

#include "engine/threads/mutex.hpp"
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
    /// Replaces the client, whose memory grows with every ordering key that it sees. It first waits
    /// for the old client to send everything, so that messages stay in order.
    void renew() SF_REQUIRES(mutex_);

    // Constant after construction.
    cloud::pubsub::Topic topic_;
    cloud::Options options_;
    /// The number of messages that have no result yet. The client's thread counts it down.
    std::shared_ptr<std::atomic<std::size_t>> pending_;

    /// This mutex can be held for a long time: `publish` holds it while passing a message to the
    /// client, and that call blocks if the client's buffer is full.
    Mutex mutex_;
    std::optional<cloud::pubsub::Publisher> client_ SF_GUARDED_BY(mutex_);
    /// How many messages with an ordering key `client_` has been given.
    std::size_t keyed_messages_ SF_GUARDED_BY(mutex_) = 0;
};

}  // namespace streamfile::detail::pubsub
