#pragma once

#include <streamfile/subscriptions.hpp>

#include "runtime/persistence/subscription_edit.hpp"

namespace streamfile::detail {

/// Says what a wait that was read from `edit` means to a user.
Result<WaitingMessage> describe_wait(SubscriptionEdit& edit, std::string_view key,
                                     const Wait& wait);

}  // namespace streamfile::detail
