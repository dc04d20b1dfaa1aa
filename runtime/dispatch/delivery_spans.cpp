#include "runtime/dispatch/delivery_spans.hpp"

#include "format/text/name.hpp"
#include "runtime/broker/publish_span.hpp"

namespace streamfile::detail {
namespace {

/// The words are those of `SubscriptionStats`.
std::string_view span_result(const Delivery& delivery) {
    if (delivery.refusal) return "unsettled";
    switch (delivery.settlement.action) {
        case Settlement::Action::ack:
            return "acked";
        case Settlement::Action::drop:
            return "dropped";
        case Settlement::Action::retry:
            return delivery.settlement.is_postponed ? "postponed" : "retried";
        case Settlement::Action::dead_letter:
            return "dead_lettered";
        case Settlement::Action::discard:
            return "discarded";
        default:
            return "unsettled";
    }
}

std::string_view span_error_type(const Delivery& delivery) {
    if (delivery.refusal) return "refused";
    switch (delivery.outcome.kind()) {
        case Outcome::Kind::retry:
        case Outcome::Kind::retry_after:
            return "retry";
        case Outcome::Kind::dead_letter:
            return "dead_letter";
        case Outcome::Kind::undecodable:
            return "undecodable";
        case Outcome::Kind::exception:
            return "exception";
        case Outcome::Kind::crashed:
            return "crashed";
        case Outcome::Kind::timed_out:
            return "timeout";
        default:
            return {};
    }
}

}  // namespace

std::shared_ptr<void> start_spans(Tracer& tracer, DeliveryFacts facts, const Source& source,
                                  Deliveries deliveries) {
    std::vector<const Span*> spans;
    for (Delivery* delivery : deliveries) {
        // Tracing must not fail a delivery. A handler that asks for the id gets the error itself.
        const std::string id = source.id_of(*delivery).map(&MessageId::to_string).value_or("");
        facts.message_id = id;
        facts.attempt = delivery->attempt;
        delivery->span = tracer.start_delivery(delivery->record, facts);
        spans.push_back(delivery->span.get());
    }
    return tracer.enter(spans);
}

void end_spans(const Delivery& delivery) {
    if (delivery.published() != nullptr) {
        for (const std::shared_ptr<Span>& span : delivery.effects->spans)
            end_publish(*span, nullptr);
    }
    const std::string error =
        printable(delivery.refusal ? delivery.refusal->message : error_of(delivery));
    delivery.span->end({span_result(delivery), span_error_type(delivery), error});
}

}  // namespace streamfile::detail
