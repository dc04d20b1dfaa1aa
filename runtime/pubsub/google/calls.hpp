#pragma once

#include <streamfile/error.hpp>

#include "runtime/pubsub/google/periods.hpp"

#include <google/cloud/status.h>
#include <google/pubsub/v1/pubsub.grpc.pb.h>

// What all calls to the service have in common.
namespace streamfile::detail::pubsub {

namespace cloud = ::google::cloud;
namespace wire = ::google::pubsub::v1;

/// What is needed to make calls about one subscription.
struct Route {
    std::shared_ptr<wire::Subscriber::Stub> stub;
    std::string authority;
    /// The subscription's full name: `projects/PROJECT/subscriptions/NAME`.
    std::string path;
    /// How long one streaming-pull call is kept open before a new one replaces it.
    std::chrono::seconds stream_lifetime;
    Periods periods;

    /// Sets the headers by which Google's front end routes a call to the subscription.
    void add_routing(grpc::ClientContext& context) const;
};

/// Whether a failed call may succeed if it is repeated. A transient failure does not prove that the
/// call had no effect.
bool is_transient(const cloud::Status& status);

/// Whether a subscriber that has connected before should repeat a failed call. It should after a
/// transient failure, or after its access token was refused, since the next call may carry a new
/// token.
bool is_worth_retrying(const cloud::Status& status);

/// Converts a failed status to an error. `action` says what could not be done, such as "create
/// topic orders".
Error error_of(const cloud::Status& status, std::string_view action);

/// Converts a message id to a sequence. Ids are decimal numbers in practice, but the service does
/// not promise that, so any other id is hashed.
std::uint64_t number_of(const std::string& message_id);

}  // namespace streamfile::detail::pubsub
