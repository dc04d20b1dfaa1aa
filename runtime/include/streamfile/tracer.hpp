#pragma once

/// @file
/// The interface between the runtime and a tracing library. Programs use it through
/// <streamfile/opentelemetry.hpp>, and do not implement it themselves.

#include <streamfile/record.hpp>

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

namespace streamfile::detail {

/// How a publish or a delivery has ended. Each text is printable ASCII.
struct SpanEnd {
    /// What became of the message, such as `acked` or `published`.
    std::string_view result;
    /// The kind of failure, or empty if there was none.
    std::string_view error_type = {};
    std::string_view error = {};
};

/// The span of one publish or one delivery. Thread-safe. Only the first `end` counts. Destroying a
/// span that has not ended says that its record was discarded, or that its message is unsettled.
class Span {
public:
    virtual ~Span() = default;
    virtual void end(const SpanEnd& how) = 0;
};

struct DeliveryFacts {
    /// The kind of broker, as OpenTelemetry's `messaging.system` names it.
    std::string_view system;
    std::string_view subscription;
    /// The key or the pattern of the subscription.
    std::string_view subscribed_key;
    /// Empty if it is not known.
    std::string_view message_id;
    std::uint32_t attempt = 1;
};

/// Thread-safe. It is only ever given spans that it has started itself.
class Tracer {
public:
    virtual ~Tracer() = default;

    /// Starts the span of a publish, and adds its context to `headers`, which the record is to be
    /// published with. `delivery` is the span of the message whose handler publishes, or null.
    virtual std::shared_ptr<Span> start_publish(std::string_view system, const NewRecord& record,
                                                const Span* delivery, Headers& headers) = 0;
    virtual std::shared_ptr<Span> start_delivery(const Record& record,
                                                 const DeliveryFacts& facts) = 0;
    /// Makes the deliveries of one call of a handler the parent of the spans that this thread
    /// starts, until the result is destroyed.
    virtual std::shared_ptr<void> enter(std::span<const Span* const> deliveries) = 0;
};

}  // namespace streamfile::detail
