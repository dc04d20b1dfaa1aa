#include "engine/threads/mutex.hpp"
#include "format/errors/try.hpp"
#include "runtime/pubsub/google/authority.hpp"
#include "runtime/pubsub/google/connect.hpp"
#include "runtime/pubsub/google/streaming_pull.hpp"
#include "runtime/pubsub/google/topic_publisher.hpp"

#include <google/cloud/credentials.h>
#include <google/cloud/grpc_options.h>
#include <google/cloud/pubsub/admin/subscription_admin_client.h>
#include <google/cloud/pubsub/admin/subscription_admin_options.h>
#include <google/cloud/pubsub/admin/topic_admin_client.h>
#include <google/cloud/pubsub/admin/topic_admin_options.h>
#include <google/cloud/pubsub/options.h>

namespace streamfile::detail::pubsub {
namespace {

namespace admin = cloud::pubsub_admin;

grpc::ChannelArguments channel_arguments() {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);
    // The reason for each refused ack comes in the call's trailers, which can be large.
    arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, 4 << 20);
    // Keepalive pings detect a connection that has died without closing. The service allows at most
    // one ping every five minutes.
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 300'000);
    arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 10'000);
    // Give each channel its own connection. By default, channels with equal arguments share one,
    // which carries at most 100 calls at a time. Each streaming pull is such a call, so 100 pulls
    // would leave no room for the calls that send acks.
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    return arguments;
}

Result<cloud::Options> client_options(const PubSubBrokerOptions& options) {
    cloud::Options client;
    if (!options.emulator.empty()) {
        // The emulator takes no credentials. Unless both credential options below are set to
        // insecure, Google's client still looks for real ones.
        client.set<cloud::EndpointOption>(options.emulator)
            .set<cloud::GrpcCredentialOption>(grpc::InsecureChannelCredentials())
            .set<cloud::UnifiedCredentialsOption>(cloud::MakeInsecureCredentials());
    } else if (auto credentials = grpc::GoogleDefaultCredentials()) {
        client.set<cloud::EndpointOption>(options.endpoint)
            .set<cloud::GrpcCredentialOption>(std::move(credentials));
    } else {
        return fail(
            ErrorCode::permission_denied,
            "there are no credentials for Google Cloud: set GOOGLE_APPLICATION_CREDENTIALS, "
            "or PUBSUB_EMULATOR_HOST for an emulator");
    }
    const std::chrono::milliseconds timeout = options.timeout;
    // The client's default pauses between tries grow to a minute, and would carry a call far past
    // its timeout.
    const cloud::ExponentialBackoffPolicy backoff{std::chrono::milliseconds{100},
                                                  std::chrono::seconds{1}, 2.0};
    client.set<cloud::AuthorityOption>(authority_of(options.endpoint))
        .set<cloud::GrpcNumChannelsOption>(1)
        .set<cloud::GrpcBackgroundThreadPoolSizeOption>(1)
        .set<cloud::GrpcChannelArgumentsNativeOption>(channel_arguments())
        // A retry policy checks the time only between tries, so each try needs its own deadline.
        .set<cloud::internal::GrpcSetupOption>([timeout](grpc::ClientContext& context) {
            context.set_deadline(std::chrono::system_clock::now() + timeout);
        })
        .set<cloud::pubsub::BackoffPolicyOption>(backoff.clone())
        .set<admin::TopicAdminBackoffPolicyOption>(backoff.clone())
        .set<admin::SubscriptionAdminBackoffPolicyOption>(backoff.clone())
        .set<admin::TopicAdminRetryPolicyOption>(
            admin::TopicAdminLimitedTimeRetryPolicy{timeout}.clone())
        .set<admin::SubscriptionAdminRetryPolicyOption>(
            admin::SubscriptionAdminLimitedTimeRetryPolicy{timeout}.clone());
    return client;
}

Result<void> created(const cloud::Status& status, const std::string& path) {
    if (status.ok() || status.code() == cloud::StatusCode::kAlreadyExists) return {};
    return tl::unexpected(error_of(status, "create " + path));
}

class GoogleService final : public Service {
public:
    GoogleService(std::string project, PubSubBrokerOptions options, const Periods& periods,
                  const cloud::Options& client)
        : project_(std::move(project)),
          options_(std::move(options)),
          periods_(periods),
          client_(client),
          topics_(admin::MakeTopicAdminConnection(client)),
          subscriptions_(admin::MakeSubscriptionAdminConnection(client)) {}

    Result<void> create_topic(const std::string& topic) override {
        const std::string path = topic_path(topic);
        return created(topics_.CreateTopic(path).status(), path);
    }

    Result<void> create_subscription(const std::string& name, const std::string& topic,
                                     bool ordered) override {
        wire::Subscription subscription;
        subscription.set_name(subscription_path(name));
        subscription.set_topic(topic_path(topic));
        subscription.set_enable_message_ordering(ordered);
        // An empty expiration policy means that the subscription never expires. By default a
        // subscription is deleted, with its messages, after 31 days without a consumer.
        subscription.mutable_expiration_policy();
        return created(subscriptions_.CreateSubscription(subscription).status(),
                       subscription.name());
    }

    Result<SubscriptionConfig> find_subscription(const std::string& name) override {
        const std::string path = subscription_path(name);
        const auto found = subscriptions_.GetSubscription(path);
        if (!found) return tl::unexpected(error_of(found.status(), "find " + path));
        SubscriptionConfig config{topic_name(found->topic()), found->enable_message_ordering()};
        if (const auto& policy = found->dead_letter_policy(); !policy.dead_letter_topic().empty()) {
            // The service reports 0 for its default of 5 attempts, which is also the minimum.
            config.dead_letter = {
                topic_name(policy.dead_letter_topic()),
                static_cast<std::uint32_t>(std::max(policy.max_delivery_attempts(), 5))};
        }
        return config;
    }

    Result<void> set_policy(const std::string& name, const DeadLetterPolicy& policy) override {
        wire::UpdateSubscriptionRequest request;
        request.mutable_update_mask()->add_paths("dead_letter_policy");
        wire::Subscription& subscription = *request.mutable_subscription();
        subscription.set_name(subscription_path(name));
        subscription.mutable_dead_letter_policy()->set_dead_letter_topic(topic_path(policy.topic));
        subscription.mutable_dead_letter_policy()->set_max_delivery_attempts(
            static_cast<std::int32_t>(policy.max_attempts));
        const auto updated = subscriptions_.UpdateSubscription(request);
        if (updated) return {};
        return tl::unexpected(
            error_of(updated.status(), "send dead letters to " + topic_path(policy.topic)));
    }

    Result<bool> has_subscriptions(const std::string& topic) override {
        const std::string path = topic_path(topic);
        auto names = topics_.ListTopicSubscriptions(path);
        const auto first = names.begin();
        if (first == names.end() || *first) return first != names.end();
        return tl::unexpected(error_of(first->status(), "list the subscriptions of " + path));
    }

    std::unique_ptr<Pull> pull(const std::string& name, Listener& listener) override {
        const auto channel = grpc::CreateCustomChannel(client_.get<cloud::EndpointOption>(),
                                                       client_.get<cloud::GrpcCredentialOption>(),
                                                       channel_arguments());
        // The emulator does not notice that a consumer has died, and keeps sending messages to the
        // dead consumer's gRPC stream until that stream's deadline. A short lifetime limits how
        // long this goes on.
        const std::chrono::seconds life{options_.emulator.empty() ? 3600 : 10};
        const Route route{wire::Subscriber::NewStub(channel), client_.get<cloud::AuthorityOption>(),
                          subscription_path(name), life, periods_};
        return std::make_unique<StreamingPull>(route, options_, listener);
    }

    Completions::Wait publish(const std::string& topic, Message message) override {
        return publisher_for(topic).publish(std::move(message));
    }

private:
    /// Returns the topic's publisher, which is created on first use and lasts as long as this
    /// object.
    TopicPublisher& publisher_for(const std::string& topic) {
        const Lock lock{mutex_};
        std::unique_ptr<TopicPublisher>& publisher = publishers_[topic];
        if (!publisher) {
            publisher = std::make_unique<TopicPublisher>(cloud::pubsub::Topic{project_, topic},
                                                         client_, options_.timeout);
        }
        return *publisher;
    }

    [[nodiscard]] std::string subscription_path(const std::string& name) const {
        return fmt::format("projects/{}/subscriptions/{}", project_, name);
    }
    [[nodiscard]] std::string topic_path(const std::string& name) const {
        if (name.find('/') != std::string::npos) return name;
        return fmt::format("projects/{}/topics/{}", project_, name);
    }
    [[nodiscard]] std::string topic_name(const std::string& path) const {
        const std::string own = topic_path("");
        return path.starts_with(own) ? path.substr(own.size()) : path;
    }

    // Constant after construction.
    std::string project_;
    PubSubBrokerOptions options_;
    Periods periods_;
    cloud::Options client_;

    // Only the thread that starts the app uses these.
    admin::TopicAdminClient topics_;
    admin::SubscriptionAdminClient subscriptions_;

    Mutex mutex_;
    std::map<std::string, std::unique_ptr<TopicPublisher>> publishers_ SF_GUARDED_BY(mutex_);
};

}  // namespace

Result<std::shared_ptr<Service>> connect_to_google(const std::string& project,
                                                   PubSubBrokerOptions options,
                                                   const Periods& periods) {
    const char* const emulator = std::getenv("PUBSUB_EMULATOR_HOST");
    if (emulator != nullptr && *emulator != 0) options.emulator = emulator;
    const cloud::Options client = SF_TRY(client_options(options));
    return std::make_shared<GoogleService>(project, options, periods, client);
}

}  // namespace streamfile::detail::pubsub
