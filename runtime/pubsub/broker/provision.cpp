#include "runtime/pubsub/broker/provision.hpp"

#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"
#include "format/text/name.hpp"

namespace streamfile::detail::pubsub {

Result<void> check_settings(const std::string& name, const Settings& settings) {
    if (settings.replay || settings.start != Position::beginning()) {
        return fail(ErrorCode::invalid_argument,
                    "a Pub/Sub subscription gets what is published after it is created: remove "
                    "replay and start_at");
    }
    if (settings.out_retry_key) {
        return fail(ErrorCode::invalid_argument,
                    "Pub/Sub delivers a message again itself, with no copy: remove out_retry");
    }
    if (is_pattern(settings.key)) {
        return fail(ErrorCode::invalid_argument,
                    "only a file has patterns: subscribe to each topic by name");
    }
    if (settings.is_shared && settings.rate_limit) {
        return fail(
            ErrorCode::invalid_argument,
            "on Pub/Sub a rate_limit holds for each process alone: remove shared, since the "
            "processes divide the messages without it");
    }
    if (settings.retries_in_order) {
        return fail(ErrorCode::invalid_argument,
                    "Pub/Sub decides when a message comes again, and keeps order by ordering keys: "
                    "remove retry_in_order");
    }
    SF_TRY(check_resource_name("name", name));
    SF_TRY(check_resource_name("topic", settings.key));

    const RetryPolicy& policy = settings.policy;
    if (!policy.max_attempts) return {};
    if (!policy.dead_letter_key) {
        return fail(ErrorCode::invalid_argument,
                    "Pub/Sub counts attempts only under a dead-letter policy: add dead_letter to "
                    "max_attempts");
    }
    if (*policy.max_attempts < 5 || *policy.max_attempts > 100) {
        return fail(ErrorCode::invalid_argument, "max_attempts is {}, and Pub/Sub allows 5 to 100",
                    *policy.max_attempts);
    }
    return check_resource_name("dead-letter topic", *policy.dead_letter_key);
}

Result<std::optional<DeadLetterPolicy>> provide_subscription(Service& service, const Status& status,
                                                             const Settings& settings,
                                                             bool create) {
    const std::string& name = status.name();
    const std::optional<DeadLetterPolicy> wanted = policy_of(settings);
    const bool ordered = settings.ordering == Ordering::per_partition;
    if (create) {
        SF_TRY(service.create_topic(settings.key));
        if (wanted) SF_TRY(service.create_topic(wanted->topic));
        SF_TRY(service.create_subscription(name, settings.key, ordered));
    }

    const Result<SubscriptionConfig> found = service.find_subscription(name);
    if (!found) {
        const Error& error = found.error();
        // An account with only Pub/Sub's subscriber role may pull messages, but may not read the
        // subscription's settings. So go on without checking the settings, unless the app has a
        // dead-letter policy to set.
        if (error.code == ErrorCode::permission_denied && !wanted) {
            status.log(LogLevel::warning,
                       "its topic, ordering and cap are unknown: " + error.message);
            return std::nullopt;
        }
        if (error.code != ErrorCode::not_found) return tl::unexpected(error);
        return fail(error.code, "{}: create it, or set PubSubBrokerOptions::create_with_topic",
                    error.message);
    }
    // A topic of another Google Cloud project is reported by its full path, such as
    // `projects/other/topics/orders`.
    if (found->topic != settings.key && !found->topic.ends_with("/topics/" + settings.key)) {
        return fail(ErrorCode::conflict, "it reads topic {}, not {}: give it another name",
                    quoted(found->topic), quoted(settings.key));
    }
    if (ordered && !found->ordered) {
        return fail(ErrorCode::conflict,
                    "it was created without message ordering, which cannot be added: give it "
                    "another name, or remove Ordering::per_partition");
    }
    return found->dead_letter;
}

std::optional<DeadLetterPolicy> policy_of(const Settings& settings) {
    if (!settings.policy.dead_letter_key) return std::nullopt;
    // The app has already refused to start if a subscription sets `dead_letter` without
    // `max_attempts`.
    SF_ASSERT(settings.policy.max_attempts);
    return DeadLetterPolicy{*settings.policy.dead_letter_key, *settings.policy.max_attempts};
}

}  // namespace streamfile::detail::pubsub
