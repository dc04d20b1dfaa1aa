#include <streamfile/pubsub_broker.hpp>

#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "runtime/broker/access.hpp"
#include "runtime/pubsub/broker/provision.hpp"
#include "runtime/pubsub/broker/subscriber.hpp"
#include "runtime/pubsub/google/connect.hpp"
#include "runtime/pubsub/service/memory_service.hpp"

#include <algorithm>

namespace streamfile {
namespace detail::pubsub {
namespace {

Result<void> check_options(const std::string& project, const PubSubBrokerOptions& options) {
    using namespace std::chrono_literals;
    // A project id may start with a domain and a colon, as in `example.com:my-shop`. `is_name`
    // allows no colon, so check a copy that has a dot in its place.
    std::string plain = project;
    std::ranges::replace(plain, ':', '.');
    if (!is_name(plain)) {
        return fail(ErrorCode::invalid_argument, "{} is not a project's id, such as \"my-shop\"",
                    quoted(project));
    }
    const auto require = [](bool condition, std::string_view what) -> Result<void> {
        if (condition) return {};
        return fail(ErrorCode::invalid_argument, "PubSubBrokerOptions::{}", what);
    };
    SF_TRY(require(options.max_outstanding_messages > 0 && options.max_outstanding_bytes > 0,
                   "max_outstanding_messages and max_outstanding_bytes must be above 0"));
    SF_TRY(
        require(options.max_lease > 0s && options.max_lease <= std::chrono::days{31},
                "max_lease must be from 1 second to 31 days, the longest that a message is kept"));
    SF_TRY(require(options.lease_extension >= 10s && options.lease_extension <= 600s,
                   "lease_extension must be from 10 to 600 seconds"));
    return require(options.timeout > 0s && options.timeout <= 24h,
                   "timeout must be from 1 ms to 24 hours");
}

class PubSubConnection final : public Connection {
public:
    PubSubConnection(std::string project, PubSubBrokerOptions options, AppEnvironment environment)
        : project_(std::move(project)),
          options_(std::move(options)),
          environment_(std::move(environment)),
          completions_(std::make_shared<Completions>(environment_.control)) {}

    Result<void> open() {
        SF_TRY(check_options(project_, options_));
        environment_.scheduler->add(completions_);
        if (environment_.sandbox) {
            options_.create_with_topic = true;
            service_ = memory_ =
                std::make_shared<MemoryService>(project_, options_, environment_.engine.clock);
        } else {
            service_ = SF_TRY(connect_to_google(project_, options_));
        }
        return {};
    }

    Result<std::shared_ptr<Source>> subscribe(const Settings& settings,
                                              std::shared_ptr<Status> status) override {
        SF_TRY(check_settings(status->name(), settings));
        return unready_.emplace_back(std::make_shared<Subscriber>(
            service_, project_, settings, options_.max_lease, std::move(status), environment_));
    }

    Result<void> ready() override {
        const std::vector<std::shared_ptr<Subscriber>> added = std::exchange(unready_, {});
        std::vector<std::optional<DeadLetterPolicy>> policies;
        for (const auto& subscriber : added) {
            const Status& status = subscriber->status();
            auto found = provide_subscription(*service_, status, subscriber->settings(),
                                              options_.create_with_topic);
            if (!found) return tl::unexpected(status.named(found.error()));
            policies.push_back(*std::move(found));
        }
        // Set the dead-letter policies only after all subscriptions exist, because one of them may
        // read a dead-letter topic. If other consumers are running, Pub/Sub may forward dead
        // letters as soon as a policy is set, and they are lost if their topic has no subscription
        // yet.
        auto found = policies.begin();
        for (const auto& subscriber : added) {
            if (const auto applied = apply_policy(*subscriber, *found++); !applied) {
                return tl::unexpected(subscriber->status().named(applied.error()));
            }
        }
        return {};
    }

    Result<Committed> publish(const Commit& records) override {
        Committed committed;
        std::optional<Error> error;
        for (const Completions::Wait& wait : SF_TRY(send(records))) {
            if (const Result<Appended> appended = wait()) {
                committed.sequences.push_back(appended->sequence);
            } else if (!error) {
                error = appended.error();
            }
        }
        if (error) return tl::unexpected(*std::move(error));
        return committed;
    }

    void submit(const Commit& record, Publisher::Completion done) override {
        completions_->add(send(record).map([](const auto& waits) { return waits.front(); }),
                          std::move(done));
    }

    void finish_publishing() override { completions_->close(); }
    Result<void> close() override { return {}; }

    bool run_deferred_work() override {
        SF_ASSERT(memory_ != nullptr);
        return memory_->deliver();
    }

    Result<void> read(std::string_view key,
                      const std::function<void(const Record&)>& visit) override {
        SF_ASSERT(memory_ != nullptr);
        for (const Received& received : memory_->published(std::string{key})) {
            visit(record_of(key, received).view());
        }
        return {};
    }

private:
    Result<void> apply_policy(Subscriber& subscriber, std::optional<DeadLetterPolicy> policy) {
        const std::optional<DeadLetterPolicy> wanted = policy_of(subscriber.settings());
        if (wanted && wanted != policy) {
            SF_TRY(service_->set_policy(subscriber.status().name(), *wanted));
            policy = wanted;
        }
        if (!policy) return {};
        subscriber.set_cap(policy->max_attempts);
        // If `has_subscriptions` fails, skip the warning. The app may just lack the permission to
        // list subscriptions.
        if (!service_->has_subscriptions(policy->topic).value_or(true)) {
            subscriber.status().log(
                LogLevel::warning,
                fmt::format(
                    "its dead-letter topic {} has no subscription: unless the topic retains "
                    "messages, dead letters are lost",
                    quoted(policy->topic)));
        }
        return {};
    }

    /// Starts to publish the records, and returns a way to wait for each. If Pub/Sub cannot carry
    /// one of the records, none is sent.
    Result<std::vector<Completions::Wait>> send(const Commit& records) {
        std::vector<std::pair<std::string, Message>> messages;
        for (const PendingRecord& pending : SF_TRY(records.view()).records) {
            Message message = SF_TRY(message_of(pending));
            messages.emplace_back(pending.record.key, std::move(message));
        }
        std::vector<Completions::Wait> waits;
        for (auto& [topic, message] : messages) {
            waits.push_back(service_->publish(topic, std::move(message)));
        }
        return waits;
    }

    std::string project_;
    PubSubBrokerOptions options_;
    AppEnvironment environment_;
    std::shared_ptr<Service> service_;
    /// Under `TestApp`, the same object as `service_`. Otherwise null.
    std::shared_ptr<MemoryService> memory_;
    std::shared_ptr<Completions> completions_;
    /// The subscribers that were added since the last call of `ready`.
    std::vector<std::shared_ptr<Subscriber>> unready_;
};

}  // namespace
}  // namespace detail::pubsub

PubSubBroker::PubSubBroker(std::string project, PubSubBrokerOptions options)
    : project_(std::move(project)), options_(std::move(options)) {
    detail::RuntimeAccess::holder(*this)->system = "gcp_pubsub";
    detail::RuntimeAccess::holder(*this)->name_check =
        [](std::string_view what, std::string_view name, std::size_t /*max_bytes*/) {
            return detail::pubsub::check_resource_name(what, name);
        };
}

Result<std::shared_ptr<detail::Connection>> PubSubBroker::connect(
    const detail::AppEnvironment& environment) {
    auto connection =
        std::make_shared<detail::pubsub::PubSubConnection>(project_, options_, environment);
    SF_TRY(connection->open());
    return connection;
}

}  // namespace streamfile
