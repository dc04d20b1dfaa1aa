#include "runtime/broker/publish_span.hpp"

#include "format/text/name.hpp"

#include <array>

namespace streamfile::detail {
namespace {

/// In the order of `ErrorCode`.
constexpr std::array error_code_names{
    "invalid_argument", "limit_exceeded", "not_found",      "already_exists", "permission_denied",
    "not_a_file",       "empty_file",     "foreign_file",   "newer_format",   "read_only",
    "closed",           "timeout",        "conflict",       "no_space",       "io",
    "damaged",          "freed",          "outcome_unknown"};
static_assert(error_code_names.size() == static_cast<std::size_t>(ErrorCode::outcome_unknown) + 1);

}  // namespace

std::shared_ptr<Span> add_traced(Tracer& tracer, std::string_view system, NewRecord record,
                                 const Span* delivery, Commit& commit) {
    Headers headers{record.headers};
    std::shared_ptr<Span> span = tracer.start_publish(system, record, delivery, headers);
    record.headers = headers;
    commit.add(record);
    return span;
}

void end_publish(Span& span, const Error* error) {
    if (error == nullptr) return span.end({"published"});
    span.end({"failed", error_code_names.at(static_cast<std::size_t>(error->code)),
              printable(error->message)});
}

}  // namespace streamfile::detail
