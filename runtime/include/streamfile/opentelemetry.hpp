#pragma once

/// @file
/// Tracing of publishes and deliveries with OpenTelemetry.

#include <streamfile/app.hpp>
#include <streamfile/tracer.hpp>

#include <opentelemetry/context/propagation/text_map_propagator.h>
#include <opentelemetry/context/runtime_context.h>
#include <opentelemetry/trace/context.h>
#include <opentelemetry/trace/propagation/http_trace_context.h>
#include <opentelemetry/trace/provider.h>
#include <opentelemetry/trace/scope.h>
#include <opentelemetry/trace/tracer.h>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace streamfile {
namespace detail::otel {

namespace api = opentelemetry::trace;
namespace nostd = opentelemetry::nostd;

using Attributes =
    std::vector<std::pair<nostd::string_view, opentelemetry::common::AttributeValue>>;
using Links = std::vector<std::pair<api::SpanContext, Attributes>>;

inline nostd::string_view text(std::string_view view) {
    return {view.empty() ? "" : view.data(), view.size()};
}

/// Lets OpenTelemetry's propagator read a record's headers and, unless they are null, set others.
class Carrier final : public opentelemetry::context::propagation::TextMapCarrier {
public:
    Carrier(HeadersView source, Headers* target) : source_(source), target_(target) {}

    [[nodiscard]] nostd::string_view Get(nostd::string_view name) const noexcept override {
        return text(source_.find({name.data(), name.size()}).value_or(""));
    }
    void Set(nostd::string_view name, nostd::string_view value) noexcept override {
        target_->set({name.data(), name.size()}, {value.data(), value.size()});
    }

private:
    HeadersView source_;
    Headers* target_;
};

/// Returns the context that the headers carry. It is invalid if they carry none, or a bad one.
inline api::SpanContext extract(HeadersView headers) {
    opentelemetry::context::Context empty;
    return api::GetSpan(
               api::propagation::HttpTraceContext{}.Extract(Carrier{headers, nullptr}, empty))
        ->GetContext();
}

inline void inject(const nostd::shared_ptr<api::Span>& span, Headers& headers) {
    if (!span->GetContext().IsValid()) return;
    // The propagator leaves an old `tracestate` in place if the span has none.
    headers.erase("tracestate");
    opentelemetry::context::Context empty;
    Carrier carrier{{}, &headers};
    api::propagation::HttpTraceContext{}.Inject(carrier, api::SetSpan(empty, span));
}

class Span final : public detail::Span {
public:
    /// `unfinished` is how the span ends if it is destroyed first.
    Span(nostd::shared_ptr<api::Span> span, const SpanEnd& unfinished,
         const api::SpanContext& producer)
        : span_(std::move(span)), unfinished_(unfinished), producer_(producer) {}
    Span(const Span&) = delete;
    Span& operator=(const Span&) = delete;
    ~Span() override { end(unfinished_); }

    // OpenTelemetry ignores these calls on a span that has ended.
    void end(const SpanEnd& how) override {
        span_->SetAttribute("messaging.streamfile.result", text(how.result));
        if (!how.error_type.empty()) {
            span_->SetAttribute("error.type", text(how.error_type));
            span_->SetStatus(api::StatusCode::kError, text(how.error));
        }
        span_->End();
    }

    static const Span& of(const detail::Span& span) { return static_cast<const Span&>(span); }
    [[nodiscard]] const nostd::shared_ptr<api::Span>& get() const { return span_; }
    /// For a delivery, the context that its message carries.
    [[nodiscard]] const api::SpanContext& producer() const { return producer_; }

private:
    nostd::shared_ptr<api::Span> span_;
    SpanEnd unfinished_;
    api::SpanContext producer_;
};

class Tracer final : public detail::Tracer {
public:
    explicit Tracer(nostd::shared_ptr<api::Tracer> tracer) : tracer_(std::move(tracer)) {}

    std::shared_ptr<detail::Span> start_publish(std::string_view system, const NewRecord& record,
                                                const detail::Span* delivery,
                                                Headers& headers) override {
        api::SpanContext parent = api::Tracer::GetCurrentSpan()->GetContext();
        api::SpanContext given = extract(headers);
        if (delivery != nullptr) {
            // In a batch or through a token, the current span belongs to some other trace.
            const Span& cause = Span::of(*delivery);
            if (parent.trace_id() != cause.get()->GetContext().trace_id()) {
                parent = cause.get()->GetContext();
            }
            // A handler that only passes its message's headers on has not chosen a context.
            if (given == cause.producer()) given = api::SpanContext::GetInvalid();
        }
        Links links;
        if (given.IsValid()) links.push_back({given, {}});

        // The key has not been checked yet, and an exporter fails on text that is not UTF-8.
        const std::string_view key = check_record({.key = record.key}) ? record.key : "";
        const auto span = start("send " + std::string{key}, api::SpanKind::kProducer, parent,
                                describe("send", system, key, record.payload), links);
        if (!given.IsValid()) inject(span, headers);
        return std::make_shared<Span>(span, SpanEnd{"discarded", "discarded"},
                                      api::SpanContext::GetInvalid());
    }

    std::shared_ptr<detail::Span> start_delivery(const Record& record,
                                                 const DeliveryFacts& facts) override {
        Attributes attributes = describe("process", facts.system, record.key, record.payload);
        const auto add = [&](const char* name, std::string_view value) {
            if (!value.empty()) attributes.emplace_back(name, text(value));
        };
        add("messaging.destination.template",
            facts.subscribed_key == record.key ? "" : facts.subscribed_key);
        add("messaging.destination.subscription.name", facts.subscription);
        add("messaging.message.id", facts.message_id);
        attributes.emplace_back("messaging.streamfile.attempt", std::int64_t{facts.attempt});

        const api::SpanContext producer = extract(record.headers);
        Links links;
        if (producer.IsValid()) links.push_back({producer, {}});
        return std::make_shared<Span>(start("process " + std::string{facts.subscribed_key},
                                            api::SpanKind::kConsumer, producer, attributes, links),
                                      SpanEnd{"unsettled"}, producer);
    }

    std::shared_ptr<void> enter(std::span<const detail::Span* const> deliveries) override {
        if (deliveries.size() == 1) {
            return std::make_shared<api::Scope>(Span::of(*deliveries.front()).get());
        }
        // A span has only one parent, so a batch gets a span of its own, with links.
        Links links;
        for (const detail::Span* delivery : deliveries) {
            links.push_back({Span::of(*delivery).get()->GetContext(), {}});
        }
        const Attributes attributes{
            {"messaging.batch.message_count", static_cast<std::int64_t>(deliveries.size())}};
        return std::make_shared<BatchScope>(start("handle batch", api::SpanKind::kInternal,
                                                  api::SpanContext::GetInvalid(), attributes,
                                                  links));
    }

private:
    /// Keeps a span current, and then ends it.
    class BatchScope {
    public:
        explicit BatchScope(const nostd::shared_ptr<api::Span>& span) : span_(span), scope_(span) {}
        BatchScope(const BatchScope&) = delete;
        BatchScope& operator=(const BatchScope&) = delete;
        ~BatchScope() { span_->End(); }

    private:
        nostd::shared_ptr<api::Span> span_;
        api::Scope scope_;
    };

    static Attributes describe(const char* operation, std::string_view system, std::string_view key,
                               std::string_view payload) {
        return {{"messaging.system", text(system)},
                {"messaging.operation.name", operation},
                {"messaging.operation.type", operation},
                {"messaging.destination.name", text(key)},
                {"messaging.message.body.size", static_cast<std::int64_t>(payload.size())}};
    }

    /// Without a valid parent the span starts a trace, whatever span is current.
    nostd::shared_ptr<api::Span> start(const std::string& name, api::SpanKind kind,
                                       const api::SpanContext& parent, const Attributes& attributes,
                                       const Links& links) const {
        api::StartSpanOptions options;
        options.kind = kind;
        if (parent.IsValid()) {
            options.parent = parent;
        } else {
            options.parent = opentelemetry::context::Context{api::kIsRootSpanKey, true};
        }
        return tracer_->StartSpan(name, attributes, links, options);
    }

    nostd::shared_ptr<api::Tracer> tracer_;
};

}  // namespace detail::otel

/// Returns the value for `AppOptions::tracer` that gives OpenTelemetry a span for each publish and
/// each delivery of the app, as docs/tracing.md describes. The spans go to `provider`. To use the
/// global provider, set that up before this call.
[[nodiscard]] inline std::shared_ptr<detail::Tracer> opentelemetry_tracer(
    opentelemetry::trace::TracerProvider& provider =
        *opentelemetry::trace::Provider::GetTracerProvider()) {
    return std::make_shared<detail::otel::Tracer>(provider.GetTracer("streamfile"));
}

/// Returns `headers` with the W3C context of the thread's current span, if it has one. It is for
/// records that are appended through a `Store`, which starts no span of its own.
[[nodiscard]] inline Headers with_trace_context(Headers headers = {}) {
    detail::otel::inject(opentelemetry::trace::Tracer::GetCurrentSpan(), headers);
    return headers;
}

}  // namespace streamfile
