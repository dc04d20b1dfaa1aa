#include "tests/runtime/pubsub/fake_service.hpp"

#include "engine/threads/mutex.hpp"

#include <google/pubsub/v1/pubsub.grpc.pb.h>
#include <google/rpc/error_details.pb.h>
#include <google/rpc/status.pb.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <map>
#include <thread>

namespace streamfile::testing::pubsub {

namespace wire = ::google::pubsub::v1;
using detail::Condition;
using detail::Lock;
using detail::Mutex;
using ::google::protobuf::Empty;

class FakeService::Server final : public wire::Subscriber::Service {
public:
    Server() {
        int port = 0;
        grpc::ServerBuilder builder;
        builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
        builder.AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, streams_per_connection);
        builder.RegisterService(this).RegisterService(&topics_);
        grpc_server_ = builder.BuildAndStart();
        if (!grpc_server_) throw std::runtime_error{"the fake service cannot listen"};
        address = "127.0.0.1:" + std::to_string(port);
    }
    ~Server() override { grpc_server_->Shutdown(std::chrono::system_clock::now()); }

    /// Constant after construction.
    std::string address;

    Mutex mutex;
    /// Notified when there are messages to deliver, and when a stream ends.
    Condition changed;
    bool exactly_once SF_GUARDED_BY(mutex) = false;
    bool ordered SF_GUARDED_BY(mutex) = false;
    std::vector<std::string> undelivered SF_GUARDED_BY(mutex);
    std::map<std::string, Failure> failures SF_GUARDED_BY(mutex);
    Failure next_stream_failure SF_GUARDED_BY(mutex) = Failure::none;
    std::multiset<std::string> events SF_GUARDED_BY(mutex);
    std::set<std::string> authorities SF_GUARDED_BY(mutex);
    std::set<std::string> pulling_peers SF_GUARDED_BY(mutex);
    std::string routing_header SF_GUARDED_BY(mutex);

private:
    using Stream =
        grpc::ServerReaderWriter<wire::StreamingPullResponse, wire::StreamingPullRequest>;

    struct Topics final : wire::Publisher::Service {
        explicit Topics(Server& owner) : server(owner) {}

        grpc::Status Publish(grpc::ServerContext* context, const wire::PublishRequest* request,
                             wire::PublishResponse* response) override {
            while (response->message_ids_size() < request->messages_size()) {
                response->add_message_ids("1");
            }
            return server.note(*context, "publish");
        }

        Server& server;
    };

    grpc::Status GetSubscription(grpc::ServerContext* context,
                                 const wire::GetSubscriptionRequest* /*request*/,
                                 wire::Subscription* response) override {
        response->set_topic("projects/any/topics/work");
        response->set_enable_message_ordering(true);
        return note(*context, "find");
    }

    grpc::Status Acknowledge(grpc::ServerContext* context, const wire::AcknowledgeRequest* request,
                             Empty* /*response*/) override {
        return note_each(*context, "ack ", request->ack_ids());
    }

    grpc::Status ModifyAckDeadline(grpc::ServerContext* context,
                                   const wire::ModifyAckDeadlineRequest* request,
                                   Empty* /*response*/) override {
        return note_each(*context, request->ack_deadline_seconds() == 0 ? "nack " : "extend ",
                         request->ack_ids());
    }

    grpc::Status StreamingPull(grpc::ServerContext* context, Stream* stream) override {
        wire::StreamingPullRequest request;
        if (!stream->Read(&request)) return grpc::Status::CANCELLED;
        Failure failure = Failure::none;
        {
            const Lock lock{mutex};
            pulling_peers.insert(context->peer());
            const auto header = context->client_metadata().find("x-goog-request-params");
            if (header != context->client_metadata().end()) {
                routing_header.assign(header->second.data(), header->second.size());
            }
            failure = std::exchange(next_stream_failure, Failure::none);
        }
        if (grpc::Status refusal = note(*context, "pull"); !refusal.ok()) return refusal;
        if (failure != Failure::none) {
            return stream->Write({}) ? status_of(failure) : grpc::Status::CANCELLED;
        }

        const std::jthread writer{[&](const std::stop_token& stop) { write_until(stop, *stream); }};
        while (stream->Read(&request)) {
            grpc::Status status = note(*context, request.ByteSizeLong() == 0 ? "heartbeat" : "?");
            if (!status.ok()) return status;
        }
        return grpc::Status::OK;
    }

    void write_until(const std::stop_token& stop, Stream& stream) {
        const std::stop_callback wake_on_stop{stop, [this] {
                                                  const Lock lock{mutex};
                                                  changed.notify_all();
                                              }};
        const Lock lock{mutex};
        while (true) {
            while (undelivered.empty() && !stop.stop_requested()) changed.wait(mutex);
            if (undelivered.empty()) return;
            if (!stream.Write(take_response())) return;
        }
    }

    wire::StreamingPullResponse take_response() SF_REQUIRES(mutex) {
        wire::StreamingPullResponse response;
        response.mutable_subscription_properties()->set_exactly_once_delivery_enabled(exactly_once);
        response.mutable_subscription_properties()->set_message_ordering_enabled(ordered);
        for (const std::string& payload : std::exchange(undelivered, {})) {
            wire::ReceivedMessage& received = *response.add_received_messages();
            received.set_ack_id(payload);
            received.mutable_message()->set_data(payload);
            if (ordered) received.mutable_message()->set_ordering_key("one");
        }
        return response;
    }

    static grpc::Status status_of(Failure failure) {
        switch (failure) {
            case Failure::none:
                break;
            case Failure::unavailable:
                return {grpc::StatusCode::UNAVAILABLE, "try again"};
            case Failure::unauthenticated:
                return {grpc::StatusCode::UNAUTHENTICATED, "the token has expired"};
            case Failure::invalid_ack_id:
                return {grpc::StatusCode::INVALID_ARGUMENT, "some ack ids are invalid"};
        }
        return grpc::Status::OK;
    }

    grpc::Status note(const grpc::ServerContext& context, const std::string& event) {
        const Lock lock{mutex};
        const grpc::string_ref authority = context.ExperimentalGetAuthority();
        authorities.emplace(authority.data(), authority.size());
        events.insert(event);
        return status_of(failures[event]);
    }

    /// Notes an event for each ack id, and returns the call's status. An invalid ack id is reported
    /// for that id alone, and any other failure fails the whole call.
    grpc::Status note_each(const grpc::ServerContext& context, const std::string& verb,
                           const ::google::protobuf::RepeatedPtrField<std::string>& ack_ids) {
        grpc::Status of_call;
        ::google::rpc::ErrorInfo verdicts;
        verdicts.set_reason("EXACTLY_ONCE_ACKID_FAILURE");
        for (const std::string& ack_id : ack_ids) {
            const grpc::Status status = note(context, verb + ack_id);
            if (status.error_code() == grpc::StatusCode::INVALID_ARGUMENT) {
                (*verdicts.mutable_metadata())[ack_id] = "PERMANENT_FAILURE_INVALID_ACK_ID";
            } else if (!status.ok()) {
                of_call = status;
            }
        }
        if (!of_call.ok() || verdicts.metadata().empty()) return of_call;
        const grpc::Status invalid = status_of(Failure::invalid_ack_id);
        ::google::rpc::Status details;
        details.set_code(invalid.error_code());
        details.set_message(invalid.error_message());
        details.add_details()->PackFrom(verdicts);
        return {invalid.error_code(), invalid.error_message(), details.SerializeAsString()};
    }

    Topics topics_{*this};
    std::unique_ptr<grpc::Server> grpc_server_;
};

FakeService::FakeService() : server_(std::make_unique<Server>()) {}
FakeService::~FakeService() = default;

const std::string& FakeService::address() const {
    return server_->address;
}

void FakeService::enable_exactly_once() {
    const Lock lock{server_->mutex};
    server_->exactly_once = true;
}

void FakeService::enable_ordering() {
    const Lock lock{server_->mutex};
    server_->ordered = true;
}

void FakeService::deliver(const std::vector<std::string>& payloads) {
    const Lock lock{server_->mutex};
    server_->undelivered.insert(server_->undelivered.end(), payloads.begin(), payloads.end());
    server_->changed.notify_all();
}

void FakeService::fail(const std::string& event, Failure failure) {
    const Lock lock{server_->mutex};
    server_->failures[event] = failure;
}

void FakeService::fail_next_stream(Failure failure) {
    const Lock lock{server_->mutex};
    server_->next_stream_failure = failure;
}

std::size_t FakeService::count(const std::string& event) const {
    const Lock lock{server_->mutex};
    return server_->events.count(event);
}

std::set<std::string> FakeService::authorities() const {
    const Lock lock{server_->mutex};
    return server_->authorities;
}

std::size_t FakeService::pulling_connections() const {
    const Lock lock{server_->mutex};
    return server_->pulling_peers.size();
}

std::string FakeService::routing_header() const {
    const Lock lock{server_->mutex};
    return server_->routing_header;
}

}  // namespace streamfile::testing::pubsub
