#pragma once

#include <streamfile/tracer.hpp>

#include "runtime/broker/connection.hpp"

namespace streamfile::detail {

/// Starts a span for each message that is about to go to the handler. They are the current spans of
/// this thread until the result is destroyed.
[[nodiscard]] std::shared_ptr<void> start_spans(Tracer& tracer, DeliveryFacts facts,
                                                const Source& source, Deliveries deliveries);

/// Ends the span of a delivery that is settled, and those of the records that are committed with
/// it.
void end_spans(const Delivery& delivery);

}  // namespace streamfile::detail
