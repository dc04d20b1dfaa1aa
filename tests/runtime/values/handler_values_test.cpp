#include "tests/support/counting.hpp"
#include "tests/support/runtime_fixture.hpp"

namespace streamfile::testing::runtime {
namespace {

class HandlersValues : public PausedTest {
protected:
    [[nodiscard]] Store store() const { return must(test->store()); }
    [[nodiscard]] std::string value(std::string_view name = "count") const {
        return must(store().get(name)).value_or("absent");
    }
    /// Changes a value behind the handler's back, in the first `count` calls of this function.
    void interfere(std::string_view name, int count = 1) {
        if (++interferences_ <= count) must(store().set(name, std::to_string(interferences_ * 10)));
    }
    void start_with(const Lines& payloads) {
        start();
        Batch batch;
        for (const std::string& payload : payloads) batch.add("in", payload);
        must(store().commit(batch));
        must(test->settle());
    }

private:
    int interferences_ = 0;
};

TEST_F(HandlersValues, LandWithAnAckOrADropAndWithNothingElse) {
    const auto handler = [](const Record& record, Context& context) {
        context.set(record.payload, "set");
        if (record.payload == "throw") throw std::runtime_error{"no"};
        if (record.payload == "retry") return retry();
        if (record.payload == "dead") return dead_letter("no");
        return record.payload == "ack" ? ack() : drop();
    };
    file.subscribe("in", handler).max_attempts(1).dead_letter("letters");
    publish("in", {"ack", "drop", "retry", "dead", "throw"});
    for (const char* name : {"ack", "drop"}) EXPECT_EQ(value(name), "set");
    for (const char* name : {"retry", "dead", "throw"}) EXPECT_EQ(value(name), "absent");
    EXPECT_THAT(published("letters"), ElementsAre("retry", "dead", "throw"));
    EXPECT_EQ(stats().lag, 0);
}

TEST_F(HandlersValues, ShowTheHandlersOwnChangesAndLastForTheirLifetime) {
    file.subscribe("in", [&](const Record& /*record*/, Context& context) {
        context.erase("a/1");
        context.set("a/2", "brief", 1min);
        seen.add(context.get("a/1").value().value_or("absent"));
        for (const NamedValue& found : must(context.scan("a/"))) {
            seen.add(found.name + "=" + found.value + (found.expires ? " for a while" : ""));
        }
        return ack();
    });
    test = must(TestApp::start(
        app, {.records = {{"in", "x"}}, .values = {{"a/1", "1"}, {"a/3", "3"}, {"b", "4"}}}));
    EXPECT_THAT(seen.lines(), ElementsAre("absent", "a/2=brief for a while", "a/3=3"));
    EXPECT_EQ(value("a/1"), "absent");
    advance(59s);
    EXPECT_EQ(value("a/2"), "brief");
    advance(1s);
    EXPECT_EQ(value("a/2"), "absent");
}

TEST_F(HandlersValues, ThatChangeMakeTheHandlerRunAgainInOrderAndAtNoCost) {
    const auto handler = [&](const Record& record, Context& context) {
        context.publish("out", std::string{record.payload} + count_up(context));
        interfere("count", 2);
        return ack();
    };
    file.subscribe("in", handler).max_attempts(1);
    start_with({"a", "b"});
    EXPECT_THAT(published("out"), ElementsAre("a21", "b22"));
    EXPECT_THAT(history(), ElementsAre("a#1@0", "b#1@0"));
    EXPECT_EQ(stats().reruns, 2);
    EXPECT_EQ(stats().in_flight, 0);
    // The third call ran under the value lock, which is free again.
    must(store().set("count", "0"));
    EXPECT_THAT(log.lines(), IsEmpty());
}

TEST_F(HandlersValues, ThatNeverHeldTogetherCostNoAttempt) {
    const auto handler = [&](const Record& /*record*/, Context& context) {
        const std::optional<std::string> first = must(context.get("a"));
        if (!first) {
            for (const char* name : {"a", "b"}) must(store().set(name, "1"));
        }
        return first == must(context.get("b")) ? ack() : dead_letter("they differ");
    };
    file.subscribe("in", handler).max_attempts(1).dead_letter("letters");
    start_with({"x"});
    EXPECT_THAT(test->outcomes("in"), ElementsAre(ack()));
}

TEST_F(HandlersValues, ThatAreAddedUnderAScanMakeTheHandlerRunAgain) {
    file.subscribe("in", [&](const Record& /*record*/, Context& context) {
        context.set("seats", std::to_string(must(context.scan("seat/")).size()));
        interfere("seat/1");
        must(store().set("other", "x"));
        return ack();
    });
    start_with({"x"});
    EXPECT_EQ(value("seats"), "1");
    EXPECT_EQ(stats().reruns, 1);
}

TEST_F(HandlersValues, AreSharedByABatchWhichRunsAgainAsAWhole) {
    file.subscribe_batch("in", [&](std::span<const Record> records, std::span<Context> contexts) {
        seen.add(std::to_string(records.size()));
        for (std::size_t left = records.size(); left > 0; --left) count_up(contexts[left % 2]);
        interfere("count");
        return ack();
    });
    start_with({"a", "b", "c"});
    EXPECT_THAT(seen.lines(), ElementsAre("3", "3"));
    EXPECT_EQ(value(), "13");
}

TEST_F(HandlersValues, OfAMessageThatFailsDoNotReachTheRestOfItsBatch) {
    const auto handler = [&](std::span<const Record> records, std::span<Context> contexts) {
        std::vector<Outcome> outcomes;
        for (std::size_t index = 0; index < records.size(); ++index) {
            contexts[index].publish("out", count_up(contexts[index]));
            outcomes.push_back(records[index].payload == "bad" ? dead_letter("no") : ack());
        }
        return outcomes;
    };
    file.subscribe_batch("in", handler).max_attempts(1).dead_letter("letters");
    start_with({"a", "bad", "c"});
    EXPECT_THAT(published("out"), ElementsAre("1", "2"));
    EXPECT_THAT(published("letters"), ElementsAre("bad"));
    EXPECT_THAT(history(), ElementsAre("a#1@0", "bad#1@0", "c#1@0"));
}

TEST_F(HandlersValues, GoWithATokenWhoseMessageComesAgainAfterAConflict) {
    file.subscribe("in", [&](const Record& record, Context& context) {
        count_up(context);
        return tokens.handler()(record, context);
    });
    start_with({"a", "b"});
    Token first = tokens.take("a");
    EXPECT_EQ(count_up(first.context()), "2");
    EXPECT_EQ(value(), "absent");
    must(first.settle(ack()));
    EXPECT_EQ(error_of(tokens.take("b").settle(ack())).code, ErrorCode::conflict);
    must(test->settle());
    must(tokens.take("b").settle(ack()));
    EXPECT_EQ(value(), "3");
    EXPECT_THAT(history(), ElementsAre("a#1@0", "b#1@0"));
    EXPECT_EQ(stats().in_flight, 0);
}

TEST_F(HandlersValues, OfAFailedMessageAreNoGroundForATokenOfItsBatch) {
    const auto handler = [&](std::span<const Record> records, std::span<Context> contexts) {
        if (records.size() == 1) return std::vector{ack()};
        contexts[0].set("seen", "1");
        must(contexts[1].get("seen"));
        return std::vector{dead_letter("no"), tokens.handler()(records[1], contexts[1])};
    };
    file.subscribe_batch("in", handler).max_attempts(1).dead_letter("letters");
    start_with({"a", "b"});
    EXPECT_EQ(error_of(tokens.take("b").settle(ack())).code, ErrorCode::conflict);
}

TEST_F(HandlersValues, LandInAReplayWhoseRecordsAreRepeatsAndWhoseSeekIsDiscarded) {
    file.subscribe("in", tokens.handler()).replay().workers(2, Ordering::per_partition);
    test = must(TestApp::start(app, {.records = {{"in", "a", {}, "p"}, {"in", "b", {}, "p"}}}));
    Token seeker = tokens.take("a");
    count_up(seeker.context());
    seeker.context().seek(Position::end());
    interfere("count");
    EXPECT_EQ(error_of(seeker.settle(ack())).code, ErrorCode::conflict);
    for (const char* payload : {"a", "b"}) {
        must(test->settle());
        ASSERT_EQ(tokens.size(), 1) << payload;
        Token token = tokens.take(payload);
        count_up(token.context());
        token.context().publish({.key = "out", .payload = "x", .idempotency_key = "once"});
        must(token.settle(ack()));
    }
    EXPECT_EQ(value(), "12");
    EXPECT_THAT(published("out"), SizeIs(1));
}

TEST_F(HandlersValues, LandWithASeek) {
    file.subscribe("in", [](const Record& record, Context& context) {
        if (count_up(context) == "3") context.seek(Position::sequence(2));
        context.publish("out", record.payload);
        return ack();
    });
    start_with({"a", "b", "c", "d"});
    EXPECT_THAT(published("out"), ElementsAre("a", "b", "c", "b", "c", "d"));
    EXPECT_EQ(value(), "6");
}

TEST_F(HandlersValues, ThatAreBadOrNotAsRequiredTurnAnAckIntoAFailure) {
    const auto handler = [](const Record& record, Context& context) {
        context.set("good", "1");
        if (record.payload == "name") context.set("", "1");
        if (record.payload == "size") context.set("a", std::string(limits::value_bytes + 1, 'x'));
        if (record.payload == "life") context.set("a", "1", 0s);
        if (record.payload == "required") context.require("a", "1");
        return ack();
    };
    file.subscribe("in", handler).max_attempts(1);
    publish("in", {"name", "size", "life", "required"});
    EXPECT_EQ(value("good"), "absent");
    EXPECT_THAT(log.lines(), ElementsAre(HasSubstr("is empty"), HasSubstr("the limit is 1048576"),
                                         HasSubstr("not above zero"), HasSubstr("requires")));
}

TEST_F(HandlersValues, AndAWrongExpectedLastFailOnlyTheirOwnMessage) {
    const auto handler = [](std::span<const Record> records, std::span<Context> contexts) {
        for (std::size_t index = 0; index < records.size(); ++index) {
            const std::string payload{records[index].payload};
            contexts[index].publish(
                {.key = "out", .payload = payload, .expected_last = std::stoull(payload)});
        }
        return ack();
    };
    file.subscribe_batch("in", handler).max_attempts(1).dead_letter("letters");
    start_with({"0", "7", "1"});
    EXPECT_THAT(published("out"), ElementsAre("0", "1"));
    EXPECT_THAT(published("letters"), ElementsAre("7"));
    EXPECT_THAT(log.text(), HasSubstr("is 1, and not 7"));
}

TEST_F(HandlersValues, AndIdempotencyKeysWorkOnlyOnAFile) {
    StdioBroker& pipe = app.broker(StdioBroker{{.loopback = true}});
    const auto handler = [&](const Record& /*record*/, Context& context) {
        seen.add(error_of(context.get("a")).message);
        seen.add(error_of(context.publish({.key = "out", .idempotency_key = "1"})).message);
        return ack();
    };
    pipe.subscribe("in", handler).max_attempts(1);
    start();
    must(test->publish(pipe, {"in", "x"}));
    EXPECT_THAT(seen.lines(), ElementsAre(HasSubstr("on a file"), HasSubstr("file")));
    EXPECT_EQ(stats().exceptions, 1);
    EXPECT_EQ(error_of(test->store(pipe)).code, ErrorCode::invalid_argument);

    const NewRecord record{.key = "out", .payload = "x", .idempotency_key = "1"};
    EXPECT_FALSE(must(file.publisher().publish(record)).duplicate);
    EXPECT_TRUE(must(file.publisher().publish(record)).duplicate);
    EXPECT_EQ(error_of(pipe.publisher().publish(record)).code, ErrorCode::invalid_argument);
}

}  // namespace
}  // namespace streamfile::testing::runtime
