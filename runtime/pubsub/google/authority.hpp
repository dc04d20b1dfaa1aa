#pragma once

#include <string>
#include <string_view>

namespace streamfile::detail::pubsub {

/// Returns the `:authority` header for calls to `endpoint`. Google routes calls by this header. If
/// the endpoint is one of Pub/Sub's own hosts, such as a regional one, the header is that host. Any
/// other host, such as one for Private Service Connect or VPC Service Controls, is only a gateway
/// to the global service, so the header is `pubsub.googleapis.com`.
std::string authority_of(std::string_view endpoint);

}  // namespace streamfile::detail::pubsub
