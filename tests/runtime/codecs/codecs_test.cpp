#include <streamfile/json.hpp>
#include <streamfile/simdjson.hpp>

#include "tests/support/runtime_fixture.hpp"

namespace streamfile::testing::runtime {
namespace {

using Codecs = PausedTest;

struct Order {
    std::uint64_t id = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Order, id)

void from_simdjson(simdjson::ondemand::object object, Order& order) {
    order.id = object["id"];
}

struct Decimal {
    static Result<Order> decode(std::string_view payload) {
        return Order{std::stoull(std::string{payload})};
    }
    static Result<std::string> encode(const Order& order) { return std::to_string(order.id); }
};

std::string repeated(std::string_view text, std::size_t count) {
    std::string all;
    while (count-- > 0) all += text;
    return all;
}

TEST_F(Codecs, EachDecodesItsOwnAndDeadLettersTheRest) {
    const auto handler = [&](Order order) {
        seen.add(std::to_string(order.id));
        return ack();
    };
    file.subscribe<Order>("json", handler).max_attempts(3).dead_letter("dead");
    file.subscribe<Order>("cbor", handler, Cbor<Order>{}).max_attempts(3).dead_letter("dead");
    file.subscribe<Order>("pack", handler, MessagePack<Order>{})
        .max_attempts(3)
        .dead_letter("dead");
    file.subscribe<Order>("simd", handler, Simdjson<Order>{}).max_attempts(3).dead_letter("dead");
    file.subscribe<Order>("own", handler, Decimal{}).max_attempts(3).dead_letter("dead");
    start();
    must(test->publish("json", Order{1}));
    must(test->publish("cbor", Order{2}, {}, Cbor<Order>{}));
    must(test->publish("pack", Order{3}, {}, MessagePack<Order>{}));
    must(test->publish("simd", nlohmann::json{{"id", 4}}));
    must(test->publish("own", Order{5}, {}, Decimal{}));
    for (const char* key : {"json", "cbor", "pack", "simd", "own"}) {
        publish(key, {"", "\xFF", R"({"id":"text"})", "{\"id\":"});
    }
    EXPECT_EQ(seen.lines(), numbers(5));
    EXPECT_THAT(published("dead"), SizeIs(20));
    EXPECT_EQ(stats().undecodable, 4);
}

TEST_F(Codecs, ABatchLeavesOutWhatDoesNotDecode) {
    const auto handler = [&](std::span<const Order> orders, std::span<Context> contexts) {
        EXPECT_EQ(orders[1].id, 3);
        EXPECT_EQ(contexts[1].record().sequence, 3);
        return std::vector{ack(), drop()};
    };
    file.subscribe_batch<Order>("in", handler);
    publish("in", {R"({"id":1})", "junk", R"({"id":3})"});
    publish("in", {"only junk"});
    const std::vector<Outcome> outcomes = test->outcomes("in");
    EXPECT_THAT(outcomes, ElementsAre(ack(), ::testing::_, drop(), ::testing::_));
    EXPECT_EQ(stats().discarded, 2);
}

TEST_F(Codecs, StringsAreRawAndWhatCannotBeEncodedIsAnError) {
    file.subscribe<std::string>("in", [](const std::string& text, Context& context) {
        context.publish("out", nlohmann::json(text));
        return ack();
    });
    publish("in", {"plain", "\xFF"});
    EXPECT_THAT(published("out"), ElementsAre("\"plain\""));
    EXPECT_EQ(stats().exceptions, 1);
}

TEST(Nesting, IsAllowedUpToTheLimitAndNoFurther) {
    using Value = nlohmann::json;
    Value value = Value::object({{"text", repeated("[{\\\"", 300)}, {"n", -1e300}, {"m", 70'000}});
    for (std::size_t depth = 1; depth < limits::json_depth; ++depth) {
        value = depth % 2 == 0 ? Value::array({1, std::move(value)})
                               : Value::object({{"k", std::move(value)}});
    }
    EXPECT_TRUE(must(Json<Value>::decode(must(Json<Value>::encode(value)))) == value);
    EXPECT_TRUE(must(Cbor<Value>::decode(must(Cbor<Value>::encode(value)))) == value);
    EXPECT_TRUE(must(MessagePack<Value>::decode(must(MessagePack<Value>::encode(value)))) == value);

    value = Value::array({std::move(value)});
    EXPECT_EQ(error_of(Json<Value>::encode(value)).code, ErrorCode::limit_exceeded);
    EXPECT_EQ(error_of(Cbor<Value>::encode(value)).code, ErrorCode::limit_exceeded);
    EXPECT_EQ(error_of(MessagePack<Value>::encode(value)).code, ErrorCode::limit_exceeded);
}

TEST(Nesting, FarPastTheLimitDoesNotOverflowTheStack) {
    constexpr std::size_t depth = 1'000'000;
    constexpr ErrorCode refused = ErrorCode::limit_exceeded;
    EXPECT_EQ(error_of(Json<Order>::decode(repeated("[", depth))).code, refused);
    EXPECT_EQ(error_of(Simdjson<Order>::decode(repeated("{\"a\":", depth))).code, refused);
    EXPECT_EQ(error_of(MessagePack<Order>::decode(repeated("\x91", depth))).code, refused);
    for (const char* opener : {"\x81", "\x9F", "\x7F\x61x"}) {
        EXPECT_EQ(error_of(Cbor<Order>::decode(repeated(opener, depth))).code, refused);
    }
}

}  // namespace
}  // namespace streamfile::testing::runtime
