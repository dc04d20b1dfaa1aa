#include "runtime/pubsub/google/streaming_pull.hpp"

#include "engine/io/background_thread.hpp"
#include "format/try.hpp"

#include <google/cloud/grpc_error_delegate.h>

namespace streamfile::detail::pubsub {
namespace {

constexpr std::chrono::milliseconds first_pause{100};
constexpr std::chrono::milliseconds longest_pause{10'000};
/// The service ends healthy streams too, every minute or so.
constexpr std::chrono::seconds healthy_life{5};

std::int64_t clamped(std::size_t count) {
    return static_cast<std::int64_t>(std::min<std::size_t>(count, INT64_MAX));
}

}  // namespace

StreamingPull::StreamingPull(const Route& route, const PubSubBrokerOptions& options,
                             Listener& listener)
    : route_(route), listener_(listener), courier_(route, options, listener) {
    request_.set_subscription(route.path);
    request_.set_stream_ack_deadline_seconds(
        static_cast<std::int32_t>(options.lease_extension.count()));
    request_.set_max_outstanding_messages(clamped(options.max_outstanding_messages));
    request_.set_max_outstanding_bytes(clamped(options.max_outstanding_bytes));
}

Result<void> StreamingPull::start() {
    SF_TRY(courier_.start());
    thread_ = SF_TRY(start_background_thread([this] { run(stop_.get_token()); }));
    return {};
}

void StreamingPull::stop() {
    stop_.request_stop();
    if (thread_.joinable()) thread_.join();
}

void StreamingPull::close() {
    stop();
    courier_.close();
}

void StreamingPull::run(const std::stop_token& stop) {
    std::chrono::milliseconds pause = first_pause;
    // The service's own flow control starts from nothing on each new stream.
    while (courier_.wait_for_room(stop)) {
        const Ending ending = read_stream(stop);
        if (stop.stop_requested()) return;
        const Error error = error_of(ending.status, "pull from " + route_.path);
        if (!ending.status.ok() && !is_transient(ending.status)) return listener_.failed(error);
        if (ending.lasted >= healthy_life) {
            pause = first_pause;
            continue;
        }
        listener_.interrupted(error);
        std::mutex mutex;
        std::unique_lock lock{mutex};
        std::condition_variable_any{}.wait_for(lock, stop, pause, [] { return false; });
        pause = std::min(2 * pause, longest_pause);
    }
}

StreamingPull::Ending StreamingPull::read_stream(const std::stop_token& stop) {
    grpc::ClientContext context;
    route_.address(context);
    const std::stop_callback cancel{stop, [&context] { context.TryCancel(); }};
    const auto stream = route_.stub->StreamingPull(&context);
    Ending ending;
    if (stream->Write(request_)) {
        const Instant opened = Instant::clock::now();
        listener_.connected();
        wire::StreamingPullResponse response;
        while (stream->Read(&response)) {
            take(response);
            // On a stop the stream is cancelled, and the next read says so.
            courier_.wait_for_room(stop);
        }
        ending.lasted = Instant::clock::now() - opened;
    }
    ending.status = cloud::MakeStatusFromRpcError(stream->Finish());
    return ending;
}

void StreamingPull::take(wire::StreamingPullResponse& response) {
    if (response.has_subscription_properties()) {
        courier_.set_exactly_once(
            response.subscription_properties().exactly_once_delivery_enabled());
    }
    std::vector<Received> messages;
    for (wire::ReceivedMessage& one : *response.mutable_received_messages()) {
        wire::PubsubMessage& message = *one.mutable_message();
        messages.push_back({
            .message = {std::move(*message.mutable_data()),
                        {message.attributes().begin(), message.attributes().end()},
                        message.ordering_key()},
            .id = number_of(message.message_id()),
            .published = Timestamp{std::chrono::seconds{message.publish_time().seconds()} +
                                   std::chrono::nanoseconds{message.publish_time().nanos()}},
            .ack_id = one.ack_id(),
            .counted = static_cast<std::uint32_t>(std::max(one.delivery_attempt(), 0)),
        });
    }
    courier_.lease(messages);
    listener_.arrived(messages);
}

}  // namespace streamfile::detail::pubsub
