#include "tools/lines/ndjson_parser.hpp"
#include "tools/lines/record_formatter.hpp"

#include <streamfile/limits.hpp>

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>
#include <random>

namespace streamfile::tools {
namespace {

using ::testing::HasSubstr;

/// Parses the line, and returns its payload or the error's message.
std::string outcome_of(const std::string& line) {
    const auto record = NdjsonParser{}.parse(line);
    return record ? *record->payload : "error: " + record.error().message;
}

std::string with_payload(const std::string& value) {
    return "{\"payload\": " + value + " }";
}

TEST(Ndjson, APayloadThatIsNoStringKeepsItsVeryText) {
    for (const char* value : {"null", "true", "-0", "1.10", "123456789012345678901234567890", "[]",
                              R"({"z": [1, {}], "a": "\u00e9", "z": null})"}) {
        EXPECT_EQ(outcome_of(with_payload(value)), value);
    }
}

TEST(Ndjson, OtherFieldsThatAreNullCountAsAbsent) {
    EXPECT_EQ(outcome_of(R"({"key":null,"timestamp":null,"headers":null,"payload_base64":null,)"
                         R"("payload":"x"})"),
              "x");
}

TEST(Ndjson, ErrorsNameTheirCause) {
    const std::vector<std::pair<std::string, std::string>> cases{
        {R"({"id":7})", "no \"payload\""},
        {R"([{"payload":1}])", "not a JSON object"},
        {"{", "valid JSON"},
        {R"({"payload":[1,,2]})", "valid JSON"},
        {R"({"payload":"\ud800"})", "valid JSON"},
        {R"({"payload":1,"sequence":tru})", "valid JSON"},
        {R"({"payload":1}{"payload":2})", "more follows"},
        {R"({"payload":1,"payload_base64":"AA=="})", "more than one payload"},
        {R"({"payload_base64":"AA"})", "base64"},
        {R"({"payload_base64":"A-_A"})", "base64"},
        {R"({"payload":1,"key":7})", "\"key\" takes a string"},
        {R"({"payload":1,"timestamp":1700000000})", "\"timestamp\" takes a string"},
        {R"({"payload":1,"timestamp":"15m"})", "not a time"},
        {R"({"payload":1,"headers":"a=b"})", "\"headers\" takes an object"},
        {R"({"payload":1,"headers":[["a"]]})", "pairs"},
    };
    for (const auto& [line, cause] : cases) EXPECT_THAT(outcome_of(line), HasSubstr(cause)) << line;
}

TEST(Ndjson, NestingStopsAtTheLimit) {
    const auto nested = [](std::size_t depth) {
        return std::string(depth, '[') + std::string(depth, ']');
    };
    EXPECT_EQ(outcome_of(with_payload(nested(limits::json_depth))), nested(limits::json_depth));
    EXPECT_THAT(outcome_of(with_payload(nested(limits::json_depth + 1))), HasSubstr("512"));
    EXPECT_THAT(outcome_of(with_payload(nested(100'000))), HasSubstr("512"));
}

TEST(Ndjson, NoMangledLinePassesThatIsNotJson) {
    const std::string line = R"({"key":"k","x":[null,{"y":false}],"headers":{"a":1.5e3},)"
                             R"("payload":{"b":["\n",-1,true]}})";
    constexpr std::string_view syntax = "{}[]\",:\\ 0-.etn";
    std::mt19937 random{1};
    NdjsonParser parser;
    int passed = 0;
    for (int round = 0; round < 20'000; ++round) {
        std::string mangled = line;
        for (int edit = 0; edit <= round % 3; ++edit) {
            const std::size_t at = random() % mangled.size();
            const std::size_t removed = random() % 3;
            mangled.replace(at, removed, random() % 2, syntax[random() % syntax.size()]);
        }
        if (!parser.parse(mangled)) continue;
        ++passed;
        ASSERT_TRUE(nlohmann::json::accept(mangled)) << mangled;
    }
    EXPECT_GT(passed, 1000);
}

TEST(Ndjson, AnyRecordSurvivesAsOneLineOfJson) {
    const std::vector<std::string> pieces{"a", "\"",       "\\",           "\n", {'\0'}, "\x7f",
                                          "é", "\xc2\x9b", "\xe2\x80\xa8", "🙂", "\xff"};
    std::mt19937_64 random{1};
    const auto bytes = [&] {
        std::string made;
        while (random() % 4 != 0) made += pieces[random() % pieces.size()];
        return made;
    };
    NdjsonParser parser;
    for (int round = 0; round < 3000; ++round) {
        Headers headers;
        for (int added = 0; added < round % 4; ++added) headers.add(bytes(), bytes());
        const std::string payload = bytes();
        const std::string partition_key = bytes();
        const Timestamp time{std::chrono::nanoseconds{static_cast<std::int64_t>(random())}};
        std::string line;
        append_record(line, {"k", 1, time, headers, payload, partition_key, {}},
                      LineFormat::ndjson);
        ASSERT_EQ(line.find('\n'), line.size() - 1);
        ASSERT_TRUE(nlohmann::json::accept(line)) << line;

        line.pop_back();
        const auto parsed = parser.parse(line);
        ASSERT_TRUE(parsed) << line << parsed.error().message;
        ASSERT_TRUE(parsed->key == "k" && parsed->timestamp == time && parsed->headers == headers &&
                    parsed->payload == payload &&
                    parsed->partition_key.value_or("") == partition_key)
            << line;
    }
}

}  // namespace
}  // namespace streamfile::tools
