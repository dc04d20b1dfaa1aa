#pragma once

#include "runtime/pubsub/service/service.hpp"
#include "runtime/subscription/spec.hpp"
#include "runtime/subscription/status.hpp"

// These functions check an app's settings against Pub/Sub, and create the topics and subscriptions
// that it needs.
namespace streamfile::detail::pubsub {

/// Fails if the settings ask for something that Pub/Sub cannot do. It makes no call to the service.
Result<void> check_settings(const std::string& name, const Settings& settings);

/// Checks that the subscription exists, with the right topic and ordering. If `create` is set, it
/// first creates the subscription and its topics where they are missing.
///
/// Returns the subscription's current dead-letter policy. The result is empty if there is none, or
/// if the app lacks the permission to read the subscription's settings.
Result<std::optional<DeadLetterPolicy>> provide_subscription(Service& service, const Status& status,
                                                             const Settings& settings, bool create);

/// Returns the dead-letter policy that the settings ask for, if any. An empty result does not mean
/// that an existing policy is to be removed: the broker leaves it in place.
std::optional<DeadLetterPolicy> policy_of(const Settings& settings);

}  // namespace streamfile::detail::pubsub
