#pragma once

#include <string>
#include <string_view>

namespace streamfile::detail::pubsub {

/// Returns the `:authority` header for calls to an endpoint, by which Google routes them. For one
/// of Pub/Sub's own hosts, such as a regional one, that is the host itself. Any other host, such as
/// one of Private Service Connect or VPC Service Controls, is only a way to reach the global
/// service, so its header is `pubsub.googleapis.com`.
std::string authority_of(std::string_view endpoint);

}  // namespace streamfile::detail::pubsub
