#pragma once

#include "runtime/pubsub/google/ack_sender.hpp"

#include <stop_token>
#include <thread>

namespace streamfile::detail::pubsub {

/// Receives a subscription's messages by keeping one gRPC stream to the service open, on a thread
/// of its own.
///
/// It uses the generated gRPC stub and not Google's `Subscriber` class. As of version 3.3, that
/// class postpones extending leases whenever a message arrives. Under steady traffic, a message
/// that is waiting out a retry delay would then lose its lease, and be delivered again too early.
class StreamingPull final : public Pull {
public:
    StreamingPull(const Route& route, const PubSubBrokerOptions& options, Listener& listener);
    ~StreamingPull() override { close(); }

    Result<void> start() override;
    void stop() override;
    void close() override;
    bool keep_if_leased(const std::string& ack_id) override {
        return ack_sender_.keep_if_leased(ack_id);
    }
    std::vector<Result<void>> answer(std::span<const Reply> replies) override {
        return ack_sender_.answer(replies);
    }

private:
    using Stream =
        grpc::ClientReaderWriter<wire::StreamingPullRequest, wire::StreamingPullResponse>;
    /// How one stream ended.
    struct Ending {
        cloud::Status status;
        /// How long the stream was open.
        std::chrono::nanoseconds lasted{0};
    };

    /// The body of the pull's thread. It opens one stream after another, until a stop or a
    /// permanent failure.
    void run(const std::stop_token& stop);
    Ending read_stream(const std::stop_token& stop);
    void read_to_end(Stream& stream, grpc::ClientContext& context, const std::stop_token& stop);
    /// Sends empty requests to keep an idle stream open. Returns on a stop, or when the stream has
    /// ended or is due to be replaced.
    void send_heartbeats(Stream& stream, const std::stop_token& stop) const;
    /// Leases the messages of a response, and passes them to the listener.
    void take(wire::StreamingPullResponse& response);

    // Constant after construction.
    Route route_;
    /// The first request of every stream.
    wire::StreamingPullRequest request_;
    Listener& listener_;

    // Thread-safe by themselves.
    AckSender ack_sender_;
    std::stop_source stop_;

    // Only the pull's thread uses these.
    /// Whether the service has ever accepted a stream, which shows that the credentials are good.
    bool was_accepted_ = false;
    /// Whether messages that share an ordering key must be acked in order, which is so when both
    /// ordering and exactly-once delivery are on. The service's responses update it.
    bool acks_in_order_ = false;

    /// Only `start` and `stop` use this, and they never run at the same time.
    std::thread thread_;
};

}  // namespace streamfile::detail::pubsub
