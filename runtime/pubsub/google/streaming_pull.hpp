#pragma once

#include "runtime/pubsub/google/ack_sender.hpp"

namespace streamfile::detail::pubsub {

/// Keeps one stream of messages open, on a thread of its own.
///
/// It uses the client's generated stub. The client's `Subscriber`, as of 3.3, puts off extending
/// leases whenever a message arrives, so that under steady traffic held messages come back early.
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
    struct Ending {
        cloud::Status status;
        /// How long the stream was open.
        std::chrono::nanoseconds lasted{0};
    };

    void run(const std::stop_token& stop);
    Ending read_stream(const std::stop_token& stop);
    void read_to_end(Stream& stream, grpc::ClientContext& context, const std::stop_token& stop);
    /// Returns on a stop, or when the stream has ended or is due to be replaced.
    void send_heartbeats(Stream& stream, const std::stop_token& stop) const;
    void take(wire::StreamingPullResponse& response);

    Route route_;
    wire::StreamingPullRequest request_;
    Listener& listener_;
    AckSender ack_sender_;
    /// Whether the service has ever accepted a stream, and so the credentials.
    bool has_run_ = false;
    /// As in `Received`, by the last response that had the subscription's properties.
    bool acks_in_order_ = false;
    std::stop_source stop_;
    std::thread thread_;
};

}  // namespace streamfile::detail::pubsub
