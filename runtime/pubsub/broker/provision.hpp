#pragma once

#include "runtime/pubsub/service/service.hpp"
#include "runtime/subscription/spec.hpp"
#include "runtime/subscription/status.hpp"

// Makes Pub/Sub's subscriptions agree with an app's settings.
namespace streamfile::detail::pubsub {

/// What Pub/Sub cannot do of these settings. Needs no service.
Result<void> check_settings(const std::string& name, const Settings& settings);

/// Sees that the subscription is there, on the right topic. Gives the policy that it has now.
Result<std::optional<DeadLetterPolicy>> provide_subscription(Service& service, const Status& status,
                                                             const Settings& settings, bool create);

/// The policy that the settings ask for. Without one, the subscription keeps what it has.
std::optional<DeadLetterPolicy> policy_of(const Settings& settings);

}  // namespace streamfile::detail::pubsub
