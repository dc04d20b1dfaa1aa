#pragma once

#include <streamfile/pubsub_broker.hpp>

#include "runtime/pubsub/google/periods.hpp"
#include "runtime/pubsub/service/service.hpp"

namespace streamfile::detail::pubsub {

/// Google's service or its emulator. Only this folder's other files see the client's headers.
Result<std::shared_ptr<Service>> connect_to_google(const std::string& project,
                                                   PubSubBrokerOptions options,
                                                   const Periods& periods = {});

}  // namespace streamfile::detail::pubsub
