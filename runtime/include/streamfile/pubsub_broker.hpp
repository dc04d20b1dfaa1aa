#pragma once

/// @file
/// The broker for Google Cloud Pub/Sub.

#include <streamfile/broker.hpp>
#include <streamfile/export.hpp>

#include <chrono>
#include <cstddef>
#include <string>
#include <utility>

namespace streamfile {

/// Settings of a `PubSubBroker`.
struct PubSubBrokerOptions {
    /// At start-up, creates each subscription, its topic and its dead-letter topic, if missing.
    bool create_with_topic = false;

    /// The address of the service. For a regional endpoint, give one such as
    /// `europe-west1-pubsub.googleapis.com`.
    std::string endpoint = "pubsub.googleapis.com";
    /// `HOST:PORT` of an emulator, to use in place of `endpoint`, without TLS or credentials. The
    /// variable `PUBSUB_EMULATOR_HOST` overrides it, as in all of Google's clients.
    std::string emulator = {};

    /// A subscription takes no more messages while it has this many unanswered ones. Messages that
    /// wait out a `retry_after` count as unanswered.
    std::size_t max_outstanding_messages = 1000;
    /// A subscription takes no more messages while its unanswered ones hold this many bytes.
    std::size_t max_outstanding_bytes = std::size_t{100} << 20;

    /// The longest that a message is kept from other consumers while it waits for its handler's
    /// answer. It is also the longest delay that `retry_after` can have.
    std::chrono::seconds max_lease = std::chrono::hours{1};
    /// Leases are extended by this much at a time, from 10 to 600 seconds. If a consumer dies,
    /// Pub/Sub may wait this long before it delivers that consumer's messages again.
    std::chrono::seconds lease_extension{60};
    /// How long a failing call to Pub/Sub is tried again before it is given up. This applies to the
    /// calls at start-up, to publishes, and to acks and nacks.
    std::chrono::milliseconds timeout{30'000};
};

/// The topics of one Google Cloud project as a broker. A key is a topic, and a subscription is a
/// Pub/Sub subscription. All processes that run a subscription share its messages. Credentials are
/// Google's Application Default Credentials. docs/pubsub.md says how each outcome is carried out.
///
/// It is in a library of its own, `streamfile-pubsub`.
class STREAMFILE_API PubSubBroker final : public Broker {
public:
    /// Makes a broker for the project with this id. Nothing is checked or contacted until the app
    /// starts.
    explicit PubSubBroker(std::string project, PubSubBrokerOptions options = {});

private:
    Result<std::shared_ptr<detail::Connection>> connect(
        const detail::AppEnvironment& environment) override;

    std::string project_;
    PubSubBrokerOptions options_;
};

}  // namespace streamfile
