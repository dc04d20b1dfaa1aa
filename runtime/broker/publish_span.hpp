#pragma once

#include <streamfile/tracer.hpp>

#include "engine/batch/commit.hpp"

namespace streamfile::detail {

/// Starts the span of a publish, and adds the record to `commit` with that span's context in its
/// headers. `delivery` is the span of the message whose handler publishes, or null.
std::shared_ptr<Span> add_traced(Tracer& tracer, std::string_view system, NewRecord record,
                                 const Span* delivery, Commit& commit);

/// Ends the span of a publish, with the error if that has failed.
void end_publish(Span& span, const Error* error);

template <class T>
void end_publish(Span& span, const Result<T>& result) {
    end_publish(span, result ? nullptr : &result.error());
}

}  // namespace streamfile::detail
