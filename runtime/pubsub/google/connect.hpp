#pragma once

#include <streamfile/pubsub_broker.hpp>

#include "runtime/pubsub/google/periods.hpp"
#include "runtime/pubsub/service/service.hpp"

namespace streamfile::detail::pubsub {

/// Returns a `Service` that calls Google's Pub/Sub or its emulator. This header file does not
/// include the headers of Google's client library, so code outside this folder may include it.
Result<std::shared_ptr<Service>> connect_to_google(const std::string& project,
                                                   PubSubBrokerOptions options,
                                                   const Periods& periods = {});

}  // namespace streamfile::detail::pubsub
