#include <streamfile/opentelemetry.hpp>

#include "tests/runtime/pubsub/pubsub_test.hpp"

#include <fmt/format.h>
#include <opentelemetry/exporters/memory/in_memory_span_exporter_factory.h>
#include <opentelemetry/sdk/trace/samplers/always_on.h>
#include <opentelemetry/sdk/trace/samplers/parent.h>
#include <opentelemetry/sdk/trace/simple_processor_factory.h>
#include <opentelemetry/sdk/trace/tracer_provider.h>
#include <opentelemetry/sdk/trace/tracer_provider_factory.h>
#include <future>
#include <set>

namespace streamfile::testing::runtime {
namespace {

namespace otel = opentelemetry;
using otel::sdk::trace::SpanData;
using ::testing::UnorderedElementsAre;

// The context of a producer in another program.
constexpr std::string_view outside_trace = "0af7651916cd43dd8448eb211c80319c";
constexpr std::string_view outside = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

template <class Id>
std::string hex(const Id& id) {
    std::array<char, 2 * Id::kSize> digits{};
    id.ToLowerBase16(digits);
    return {digits.begin(), digits.end()};
}

std::string attribute(const SpanData& span, const std::string& name) {
    const auto found = span.GetAttributes().find(name);
    if (found == span.GetAttributes().end()) return "";
    const auto* const number = otel::nostd::get_if<std::int64_t>(&found->second);
    return number != nullptr ? std::to_string(*number)
                             : otel::nostd::get<std::string>(found->second);
}

/// An app whose spans go through the real SDK into memory.
class Traces : public RuntimeTest {
protected:
    Traces() {
        provider = otel::sdk::trace::TracerProviderFactory::Create(
            otel::sdk::trace::SimpleSpanProcessorFactory::Create(
                otel::exporter::memory::InMemorySpanExporterFactory::Create(exported_, 10'000)));
        app.emplace("app",
                    AppOptions{.log = [this](const LogEvent& event) { log.add(event.message); },
                               .tracer = opentelemetry_tracer(*provider)});
        file = &app->broker(FileBroker{directory / "test.ss"});
    }

    void start() { test.emplace(must(TestApp::start(*app))); }
    /// Publishes as the program itself would, under a span.
    void send(const NewRecord& record) {
        must(file->publisher().publish(record));
        must(test->settle());
    }
    void receive(std::string_view payload, const Headers& headers = {{"traceparent", outside}}) {
        must(test->publish({"in", payload, headers}));
    }

    /// The spans that have ended, in that order.
    const std::vector<std::unique_ptr<SpanData>>& spans() {
        std::ranges::move(exported_->GetSpans(), std::back_inserter(spans_));
        return spans_;
    }
    const SpanData& only(std::string_view name) {
        const auto is_named = [&](const auto& span) { return span->GetName() == name.data(); };
        EXPECT_EQ(std::ranges::count_if(spans(), is_named), 1) << name;
        return *spans_.at(std::ranges::find_if(spans_, is_named) - spans_.begin());
    }
    /// Each span as `PARENT > NAME: RESULT`, with the type of its error if it has one.
    Lines tree() {
        Lines lines;
        for (const auto& span : spans()) {
            std::string parent = span->GetParentSpanId().IsValid() ? "outside" : "root";
            for (const auto& other : spans_) {
                if (other->GetSpanId() == span->GetParentSpanId())
                    parent = std::string{other->GetName()};
            }
            const bool has_failed = span->GetStatus() == otel::trace::StatusCode::kError;
            lines.push_back(fmt::format("{} > {}: {}{}", parent, std::string{span->GetName()},
                                        attribute(*span, "messaging.streamfile.result"),
                                        has_failed ? ", " + attribute(*span, "error.type") : ""));
        }
        return lines;
    }
    std::set<std::string> traces() {
        std::set<std::string> ids;
        for (const auto& span : spans()) ids.insert(hex(span->GetTraceId()));
        return ids;
    }
    /// Starts a span as the program's own code would, and makes it current.
    std::pair<otel::nostd::shared_ptr<otel::trace::Span>, otel::trace::Scope> own_span(
        const char* name) {
        const auto span = provider->GetTracer("test")->StartSpan(name);
        return {span, span};
    }

private:
    std::shared_ptr<otel::exporter::memory::InMemorySpanData> exported_;
    std::vector<std::unique_ptr<SpanData>> spans_;

protected:
    TempDir directory;
    std::unique_ptr<otel::sdk::trace::TracerProvider> provider;
    Tokens tokens;
    std::optional<App> app;
    FileBroker* file = nullptr;
    std::optional<TestApp> test;
};

Outcome forward(const Record& record, Context& context) {
    context.publish({"out", record.payload});
    return ack();
}

TEST_F(Traces, OneTraceFollowsAMessageThroughTheHandlersThatPassItOn) {
    file->subscribe("in", [this](const Record& record, Context& context) {
        own_span("query");
        return forward(record, context);
    });
    file->subscribe("out", note());
    start();
    {
        const auto request = own_span("request");
        send({"in", "a"});
    }
    EXPECT_THAT(tree(), UnorderedElementsAre("root > request: ", "request > send in: published",
                                             "send in > process in: acked", "process in > query: ",
                                             "process in > send out: published",
                                             "send out > process out: acked"));
    EXPECT_THAT(traces(), SizeIs(1));
    const SpanData& sent = only("send out");
    EXPECT_EQ(must(test->published("out")).at(0).headers.find("traceparent"),
              fmt::format("00-{}-{}-01", hex(sent.GetTraceId()), hex(sent.GetSpanId())));
    EXPECT_EQ(attribute(only("process in"), "messaging.destination.template"), "");
}

TEST_F(Traces, APublishUnderAHandlersOwnSpanIsAChildOfThatSpan) {
    file->subscribe("in", [this](const Record& record, Context& context) {
        const auto step = own_span("step");
        return forward(record, context);
    });
    start();
    receive("a");
    EXPECT_THAT(tree(), UnorderedElementsAre("outside > process in: acked",
                                             "process in > step: ", "step > send out: published"));
}

TEST_F(Traces, SpansFollowTheConventionsForMessaging) {
    file->subscribe("in.*",
                    [this](const Record&, Context& context) {
                        seen.add(context.id().to_string());
                        return ack();
                    })
        .name("reader");
    start();
    send({"in.7", "four"});
    const SpanData& sent = only("send in.7");
    const SpanData& handled = only("process in.*");
    EXPECT_EQ(sent.GetSpanKind(), otel::trace::SpanKind::kProducer);
    EXPECT_EQ(handled.GetSpanKind(), otel::trace::SpanKind::kConsumer);
    EXPECT_EQ(handled.GetLinks().at(0).GetSpanContext().span_id(), sent.GetSpanId());
    for (const auto& [span, operation] : {std::pair{&sent, "send"}, {&handled, "process"}}) {
        EXPECT_EQ(attribute(*span, "messaging.system"), "streamfile");
        EXPECT_EQ(attribute(*span, "messaging.operation.name"), operation);
        EXPECT_EQ(attribute(*span, "messaging.operation.type"), operation);
        EXPECT_EQ(attribute(*span, "messaging.destination.name"), "in.7");
        EXPECT_EQ(attribute(*span, "messaging.message.body.size"), "4");
    }
    EXPECT_EQ(attribute(handled, "messaging.destination.template"), "in.*");
    EXPECT_EQ(attribute(handled, "messaging.destination.subscription.name"), "reader");
    EXPECT_EQ(attribute(handled, "messaging.message.id"), seen.lines().at(0));
}

class RetriedTraces : public Traces, public ::testing::WithParamInterface<bool> {};

TEST_P(RetriedTraces, RetriesAndTheDeadLetterStayInTheTrace) {
    Subscription& failing = file->subscribe("in", [](const Record&, Context& context) {
        context.publish({"out", "never"});
        if (context.attempt() == 1) throw std::runtime_error{"bad \xff byte"};
        return retry_after(1s).because("down");
    });
    failing.max_attempts(3).dead_letter("dead");
    if (GetParam()) failing.retry_in_order();
    file->subscribe("dead", note());
    start();
    receive("a");
    must(test->advance(1min));
    const std::string discarded = "process in > send out: discarded, discarded";
    EXPECT_THAT(tree(), ElementsAre("outside > process in: retried, exception", discarded,
                                    "outside > process in: retried, retry", discarded,
                                    "outside > process in: dead_lettered, retry", discarded,
                                    "outside > process dead: acked"));
    EXPECT_THAT(traces(), ElementsAre(outside_trace));
    EXPECT_EQ(spans().at(0)->GetDescription(), R"(bad \xff byte)");
    EXPECT_EQ(spans().at(4)->GetDescription(), "down");
    EXPECT_EQ(attribute(*spans().at(4), "messaging.streamfile.attempt"), "3");
}
INSTANTIATE_TEST_SUITE_P(AsCopiesAndInOrder, RetriedTraces, ::testing::Bool());

TEST_F(Traces, EachOutcomeHasItsResultAndOnlyFailuresAreErrors) {
    const std::vector answers{postpone(1s), drop(), dead_letter("no")};
    file->subscribe(
        "in", [&, calls = std::size_t{0}](const Record&) mutable { return answers.at(calls++); });
    start();
    receive("a");
    must(test->advance(1s));
    receive("b");
    EXPECT_THAT(tree(),
                ElementsAre("outside > process in: postponed", "outside > process in: dropped",
                            "outside > process in: discarded, dead_letter"));
}

TEST_F(Traces, TheSpanOfADeferredMessageLastsUntilItsTokenAnswers) {
    file->subscribe("in", tokens.handler());
    start();
    receive("a");
    EXPECT_THAT(tree(), IsEmpty());
    std::async(std::launch::async, [this] {
        const auto unrelated = own_span("callback");
        Token token = tokens.take("a");
        must(token.context().publish({"out", "b"}));
        must(token.settle(ack()));
    }).get();
    EXPECT_THAT(tree(), ElementsAre("process in > send out: published",
                                    "outside > process in: acked", "root > callback: "));
}

TEST_F(Traces, ATimeoutEndsTheSpanAndALateAnswerChangesNothing) {
    file->subscribe("in", tokens.handler()).timeout(1s).max_attempts(1);
    start();
    receive("a");
    must(test->advance(2s));
    Token token = tokens.take("a");
    must(token.context().publish({"out", "late"}));
    EXPECT_FALSE(token.settle(ack()));
    EXPECT_THAT(tree(), ElementsAre("outside > process in: discarded, timeout",
                                    "process in > send out: discarded, discarded"));
}

TEST_F(Traces, AMessageThatIsLeftAtAStopIsUnsettled) {
    file->subscribe("in", tokens.handler());
    start();
    receive("a");
    test.reset();
    tokens.take("a");
    EXPECT_THAT(tree(), ElementsAre("outside > process in: unsettled"));
}

TEST_F(Traces, AHandlerThatRunsAgainAfterAConflictHasASpanForEachCall) {
    file->subscribe("in", [this](const Record& record, Context& context) {
        if (!must(context.get("name"))) must(must(test->store()).set("name", "changed"));
        return forward(record, context);
    });
    start();
    receive("a");
    EXPECT_THAT(
        tree(),
        ElementsAre("outside > process in: rerun", "process in > send out: discarded, discarded",
                    "process in > send out: published", "outside > process in: acked"));
}

TEST_F(Traces, EachMessageOfABatchKeepsItsOwnTrace) {
    file->subscribe_batch("in",
                          [this](std::span<const Record> records, std::span<Context> contexts) {
                              own_span("query");
                              for (std::size_t index = 0; index < records.size(); ++index) {
                                  forward(records[index], contexts[index]);
                              }
                              return ack();
                          })
        .batch(2, 1h);
    start();
    send({"in", "a"});
    send({"in", "b"});
    const auto trace_of = [this](const char* key, std::size_t index) {
        return std::string{must(test->published(key)).at(index).headers.find("traceparent").value()}
            .substr(3, 32);
    };
    EXPECT_EQ(trace_of("out", 0), trace_of("in", 0));
    EXPECT_EQ(trace_of("out", 1), trace_of("in", 1));
    EXPECT_THAT(traces(), SizeIs(3));
    EXPECT_THAT(tree(), ::testing::Contains("handle batch > query: "));
    EXPECT_THAT(only("handle batch").GetLinks(), SizeIs(2));
}

TEST_F(Traces, AContextThatTheProducerHasChosenIsKeptAndOneThatIsOnlyPassedOnIsNot) {
    file->subscribe("in", [](const Record& record, Context& context) {
        context.publish({"out", record.payload, record.headers});
        return ack();
    });
    start();
    send({"in", "a", Headers{{"TraceParent", outside}, {"tracestate", "vendor=1"}}});
    EXPECT_EQ(must(test->published("in")).at(0).headers.find("traceparent"), outside);
    EXPECT_EQ(hex(only("send in").GetLinks().at(0).GetSpanContext().trace_id()), outside_trace);
    const Headers passed = must(test->published("out")).at(0).headers;
    EXPECT_THAT(passed, SizeIs(2));
    EXPECT_EQ(passed.find("traceparent"),
              fmt::format("00-{}-{}-01", outside_trace, hex(only("send out").GetSpanId())));
    EXPECT_EQ(passed.find("tracestate"), "vendor=1");
}

TEST_F(Traces, AMessageWithoutAValidContextStartsATrace) {
    file->subscribe("in", note());
    start();
    const auto host = own_span("event loop");
    receive("a", {});
    receive("b", {{"traceparent", "00-\xff-zz"}});
    EXPECT_THAT(tree(), ElementsAre("root > process in: acked", "root > process in: acked"));
}

TEST_F(Traces, ATraceThatIsNotSampledIsPassedOnWithoutSpans) {
    provider = otel::sdk::trace::TracerProviderFactory::Create(
        std::vector<std::unique_ptr<otel::sdk::trace::SpanProcessor>>{},
        otel::sdk::resource::Resource::GetEmpty(),
        std::make_unique<otel::sdk::trace::ParentBasedSampler>(
            std::make_shared<otel::sdk::trace::AlwaysOnSampler>()));
    app.emplace("app", AppOptions{.tracer = opentelemetry_tracer(*provider)});
    app->broker(FileBroker{"unused.ss"}).subscribe("in", forward);
    start();
    receive("a", {{"traceparent", fmt::format("00-{}-b7ad6b7169203331-00", outside_trace)}});
    EXPECT_THAT(std::string{must(test->published("out")).at(0).headers.find("traceparent").value()},
                ::testing::MatchesRegex(fmt::format("00-{}-[0-9a-f]+-00", outside_trace)));
}

TEST_F(Traces, APublishThatFailsHasItsError) {
    file->subscribe("in",
                    [](const Record&, Context& context) {
                        context.publish({"bad \xff key", "a"});
                        return ack();
                    })
        .max_attempts(1);
    start();
    EXPECT_FALSE(file->publisher().publish({.key = "out", .expected_last = 5}));
    receive("a");
    EXPECT_THAT(tree(), ElementsAre("root > send out: failed, conflict",
                                    "process in > send : failed, invalid_argument",
                                    "outside > process in: discarded, exception"));
}

TEST_F(Traces, ARecordThatIsAppendedThroughAStoreCanCarryTheCurrentSpan) {
    file->subscribe("in", note());
    start();
    EXPECT_THAT(with_trace_context(), IsEmpty());
    {
        const auto request = own_span("request");
        must(must(test->store()).append("in", "a", with_trace_context({{"tenant", "ann"}})));
    }
    must(test->settle());
    EXPECT_THAT(tree(), ElementsAre("root > request: ", "request > process in: acked"));
}

TEST_F(Traces, AnOldTraceStateStaysOnlyAsLongAsItsContext) {
    const Headers old{{"traceparent", outside}, {"tracestate", "vendor=1"}};
    EXPECT_EQ(with_trace_context(old).find("tracestate"), "vendor=1");
    const auto request = own_span("request");
    EXPECT_EQ(with_trace_context(old).find("tracestate"), std::nullopt);
}

TEST_F(Traces, WorkersThatRunSideBySideKeepTheirTracesApart) {
    constexpr std::size_t count = 500;
    file->subscribe("in", forward).workers(4).timeout(1min);
    file->subscribe("out", note()).workers(4);
    must(app->start());
    for (const std::string& number : numbers(count)) file->publisher().submit({"in", number}, {});
    seen.wait_for(count);
    must(app->stop());
    const Lines all = tree();
    for (const char* line : {"root > send in: published", "send in > process in: acked",
                             "process in > send out: published", "send out > process out: acked"}) {
        EXPECT_EQ(std::ranges::count(all, line), count) << line;
    }
    EXPECT_THAT(traces(), SizeIs(count));
}

TEST_F(Traces, ATraceGoesFromAFileThroughPubSub) {
    auto& cloud =
        app->broker(PubSubBroker{fmt::format("traces-{}", getpid()),
                                 {.create_with_topic = true, .emulator = pubsub::emulator_host()}});
    file->subscribe("in", [events = cloud.publisher()](const Record& record, Context& context) {
        context.publish_to(events, {"events", record.payload});
        return ack();
    });
    cloud.subscribe("events", note());
    must(app->start());
    must(file->publisher().publish({"in", "a"}));
    seen.wait_for(1);
    must(app->stop());
    EXPECT_THAT(tree(),
                UnorderedElementsAre("root > send in: published", "send in > process in: acked",
                                     "process in > send events: published",
                                     "send events > process events: acked"));
    EXPECT_EQ(attribute(only("send events"), "messaging.system"), "gcp_pubsub");
    EXPECT_EQ(attribute(only("process events"), "messaging.system"), "gcp_pubsub");
}

}  // namespace
}  // namespace streamfile::testing::runtime
