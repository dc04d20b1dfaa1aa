#include "runtime/pubsub/google/authority.hpp"

namespace streamfile::detail::pubsub {

std::string authority_of(std::string_view endpoint) {
    // A gRPC target may have a scheme and a port, as in `dns:///HOST:443`.
    if (const std::size_t slash = endpoint.rfind('/'); slash != std::string_view::npos) {
        endpoint.remove_prefix(slash + 1);
    }
    const std::string_view host = endpoint.substr(0, endpoint.find(':'));
    const std::string_view first_label = host.substr(0, host.find('.'));
    const bool names_pubsub = first_label == "pubsub" || first_label.ends_with("-pubsub");
    // Users name their own Private Service Connect hosts, so such a host may look like one of
    // Pub/Sub's, as `my-pubsub.p.googleapis.com` does. Only the domain tells them apart.
    const bool is_private = host.ends_with(".p.googleapis.com");
    return std::string{names_pubsub && !is_private ? host : "pubsub.googleapis.com"};
}

}  // namespace streamfile::detail::pubsub
