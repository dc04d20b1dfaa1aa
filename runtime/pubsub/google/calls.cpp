#include "runtime/pubsub/google/calls.hpp"

#include "format/bytes/checksum.hpp"
#include "format/text/name.hpp"

#include <fmt/format.h>
#include <google/cloud/internal/url_encode.h>
#include <charconv>

namespace streamfile::detail::pubsub {
namespace {

ErrorCode code_of(cloud::StatusCode code) {
    using enum cloud::StatusCode;
    switch (code) {
        case kNotFound:
            return ErrorCode::not_found;
        case kPermissionDenied:
        case kUnauthenticated:
            return ErrorCode::permission_denied;
        case kInvalidArgument:
            return ErrorCode::invalid_argument;
        case kFailedPrecondition:
            return ErrorCode::conflict;
        case kDeadlineExceeded:
            return ErrorCode::timeout;
        default:
            return ErrorCode::io;
    }
}

}  // namespace

void Route::add_routing(grpc::ClientContext& context) const {
    context.set_authority(authority);
    context.AddMetadata("x-goog-request-params",
                        "subscription=" + cloud::internal::UrlEncode(path));
}

bool is_transient(const cloud::Status& status) {
    using enum cloud::StatusCode;
    constexpr std::array codes{kUnavailable, kDeadlineExceeded, kResourceExhausted, kAborted,
                               kInternal,    kUnknown,          kCancelled};
    return std::ranges::find(codes, status.code()) != codes.end();
}

bool is_worth_retrying(const cloud::Status& status) {
    return is_transient(status) || status.code() == cloud::StatusCode::kUnauthenticated;
}

Error error_of(const cloud::Status& status, std::string_view action) {
    constexpr std::size_t shown_bytes = 1000;
    return {code_of(status.code()),
            fmt::format("cannot {}: {} {}", action, cloud::StatusCodeToString(status.code()),
                        quoted(status.message(), shown_bytes))};
}

std::uint64_t number_of(const std::string& message_id) {
    const char* const end = message_id.data() + message_id.size();
    std::uint64_t number = 0;
    const auto [stop, error] = std::from_chars(message_id.data(), end, number);
    return error == std::errc{} && stop == end ? number : checksum(message_id);
}

}  // namespace streamfile::detail::pubsub
