#include "runtime/pubsub/google/streaming_pull.hpp"

#include "engine/threads/background_thread.hpp"
#include "engine/threads/mutex.hpp"
#include "format/errors/try.hpp"

#include <google/cloud/grpc_error_delegate.h>
#include <unistd.h>

namespace streamfile::detail::pubsub {
namespace {

constexpr std::chrono::milliseconds first_pause{100};
constexpr std::chrono::milliseconds longest_pause{10'000};
/// If a gRPC stream ends after lasting this long, the next one is opened at once, and no lost
/// connection is reported. The service ends even healthy streams every minute or so, so only an
/// early end is a sign of trouble.
constexpr std::chrono::seconds healthy_lifetime{5};
/// After asking the service to end a stream, the pull waits this long before it cancels the stream.
constexpr std::chrono::seconds closing_time{2};

/// Sleeps for `duration`, or until `stop` is requested.
void pause_for(std::chrono::milliseconds duration, const std::stop_token& stop) {
    // This mutex guards no data. It only keeps the notification of a stop from being missed between
    // the check of `stop` and the start of the wait.
    Mutex pause_mutex;
    Condition stopped;
    const WakeOnStop wake{stop, pause_mutex, stopped};
    const Lock lock{pause_mutex};
    stopped.wait_until(
        pause_mutex, [&] { return stop.stop_requested(); }, Instant::clock::now() + duration);
}

std::int64_t clamped(std::size_t count) {
    return static_cast<std::int64_t>(std::min<std::size_t>(count, INT64_MAX));
}

}  // namespace

StreamingPull::StreamingPull(const Route& route, const PubSubBrokerOptions& options,
                             Listener& listener)
    : route_(route), listener_(listener), ack_sender_(route, options, listener) {
    request_.set_subscription(route.path);
    // The client id tells the service that successive streams belong to the same consumer.
    request_.set_client_id(fmt::format(
        "{}-{}", getpid(), std::chrono::system_clock::now().time_since_epoch().count()));
    request_.set_stream_ack_deadline_seconds(
        static_cast<std::int32_t>(options.lease_extension.count()));
    request_.set_max_outstanding_messages(clamped(options.max_outstanding_messages));
    request_.set_max_outstanding_bytes(clamped(options.max_outstanding_bytes));
}

Result<void> StreamingPull::start() {
    SF_ASSERT(!thread_.joinable());
    SF_TRY(ack_sender_.start());
    thread_ = SF_TRY(start_background_thread([this] { run(stop_.get_token()); }));
    return {};
}

void StreamingPull::stop() {
    stop_.request_stop();
    if (thread_.joinable()) thread_.join();
}

void StreamingPull::close() {
    stop();
    ack_sender_.close();
}

void StreamingPull::run(const std::stop_token& stop) {
    std::chrono::milliseconds pause = first_pause;
    // The service applies its flow-control limits to each gRPC stream separately, and does not
    // count messages that are still leased from earlier streams. So before opening a new stream,
    // wait until the leased messages are below those limits.
    while (ack_sender_.wait_for_room(stop)) {
        const Ending ending = read_stream(stop);
        if (stop.stop_requested()) return;
        const Error error = error_of(ending.status, "pull from " + route_.path);
        // Refused credentials are worth another try only if the service has accepted them before.
        // Any response proves that it has, but an idle subscription may never get one. So a stream
        // that lasted `healthy_lifetime`, or ended without an error, counts as accepted.
        if (ending.status.ok() || ending.lasted >= healthy_lifetime) was_accepted_ = true;
        const bool goes_on =
            was_accepted_ ? is_worth_retrying(ending.status) : is_transient(ending.status);
        if (!ending.status.ok() && !goes_on) return listener_.failed(error);
        if (ending.lasted >= healthy_lifetime) {
            pause = first_pause;
            continue;
        }
        listener_.interrupted(error);
        pause_for(pause, stop);
        pause = std::min(2 * pause, longest_pause);
    }
}

StreamingPull::Ending StreamingPull::read_stream(const std::stop_token& stop) {
    grpc::ClientContext context;
    route_.add_routing(context);
    context.set_deadline(std::chrono::system_clock::now() + route_.stream_lifetime +
                         2 * closing_time);
    std::unique_ptr<Stream> stream;
    bool is_open = false;
    {
        const std::stop_callback cancel{stop, [&context] { context.TryCancel(); }};
        stream = route_.stub->StreamingPull(&context);
        is_open = stream->Write(request_);
    }
    Ending ending;
    if (is_open) {
        const Instant opened = Instant::clock::now();
        listener_.connected();
        read_to_end(*stream, context, stop);
        ending.lasted = Instant::clock::now() - opened;
    }
    ending.status = cloud::MakeStatusFromRpcError(stream->Finish());
    return ending;
}

void StreamingPull::read_to_end(Stream& stream, grpc::ClientContext& context,
                                const std::stop_token& stop) {
    // Cancelling a stream discards the messages that the service has sent and this process has not
    // read, and each of them uses up an attempt. So to close the stream, the thread below first
    // asks the service to end it, and cancels it only if that takes longer than `closing_time`.
    std::stop_source ended;
    std::stop_source ending;
    const std::stop_callback on_stop{stop, [&ending] { ending.request_stop(); }};
    Result<std::thread> writer = start_background_thread([&] {
        send_heartbeats(stream, ending.get_token());
        stream.WritesDone();
        pause_for(closing_time, ended.get_token());
        if (!ended.stop_requested()) context.TryCancel();
    });
    if (!writer) {
        listener_.warn(writer.error().message);
        context.TryCancel();
    }

    // Reading never pauses, because the lease of a message that is not read cannot be extended.
    for (wire::StreamingPullResponse response; stream.Read(&response);) take(response);
    ended.request_stop();
    ending.request_stop();
    if (writer) writer->join();
}

void StreamingPull::send_heartbeats(Stream& stream, const std::stop_token& stop) const {
    std::chrono::milliseconds life_left = route_.stream_lifetime;
    for (; life_left > route_.periods.heartbeat; life_left -= route_.periods.heartbeat) {
        pause_for(route_.periods.heartbeat, stop);
        // A failed write needs no report here. It means that the stream has ended, and
        // `read_stream` gets the reason from the stream's `Finish`.
        if (stop.stop_requested() || !stream.Write({})) return;
    }
    pause_for(life_left, stop);
}

void StreamingPull::take(wire::StreamingPullResponse& response) {
    was_accepted_ = true;
    if (response.has_subscription_properties()) {
        const auto& properties = response.subscription_properties();
        ack_sender_.set_exactly_once(properties.exactly_once_delivery_enabled());
        acks_in_order_ =
            properties.exactly_once_delivery_enabled() && properties.message_ordering_enabled();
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
            .delivery_count = static_cast<std::uint32_t>(std::max(one.delivery_attempt(), 0)),
            .acked_in_order = acks_in_order_,
        });
    }
    ack_sender_.lease(messages);
    listener_.arrived(messages);
}

}  // namespace streamfile::detail::pubsub
