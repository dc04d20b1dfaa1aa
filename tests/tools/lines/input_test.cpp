#include "tests/support/tool_fixture.hpp"

#include <fmt/format.h>
#include <algorithm>

namespace streamfile::testing {
namespace {

using namespace std::string_literals;

class TimeInput : public ToolTest {
protected:
    void SetUp() override {
        store({{.key = "k", .payload = "a", .timestamp = at_second(1)},
               {.key = "k", .payload = "b", .timestamp = at_second(2)}});
    }

    /// Lets a subscription read everything, and then moves it with `ssctl seek`.
    [[nodiscard]] Finished seek_to(const std::string& place) const {
        const std::string ssctl = built("tools/ssctl");
        expect_ended(run({ssctl, "consume", file, "--key", "k", "--name", "s", "--until-idle", "--",
                          "true"}),
                     0);
        return run({ssctl, "seek", file, "--name", "s", "--to", place});
    }

    [[nodiscard]] Finished append_line(const std::string& format, const std::string& line) const {
        return run(append_command({"--input", format, "--key", "other"}), line + '\n');
    }
};

TEST_F(TimeInput, EveryFlagAndFormatTakesWhatDatePrints) {
    int key = 0;
    for (const char* flag : {"-Ins", "--rfc-3339=ns", "-R", "-u", "+@%s.%N"}) {
        const Finished date = run({"env", "LC_ALL=C", "TZ=EST5", "date", "-d@1767225602", flag});
        const std::string time = date.out.substr(0, date.out.find('\n'));
        EXPECT_EQ(payloads({"--key", "k", "--since", time}), "b\n") << time;
        EXPECT_EQ(payloads({"--key", "k", "--until", time}), "a\n") << time;
        EXPECT_EQ(seek_to(time).out, "moved s from sequence 3 to 2 of k\n") << time;
        for (const auto& [format, line] : std::vector<std::pair<std::string, std::string>>{
                 {"ndjson", fmt::format(R"({{"timestamp":"{}","payload":"p"}})", time)},
                 {"kcat", fmt::format(R"({{"ts":"{}","payload":"p"}})", time)},
                 {"pipe", fmt::format("[{} | {} | 7] p", time, key + 3)}}) {
            const std::string name = std::to_string(++key);
            append({"--input", format, "--key", name}, line);
            EXPECT_EQ(cat({"--key", name}), "2026-01-01T00:00:02.000000000Z " + name + " 1 [] p\n")
                << line;
        }
    }
}

TEST_F(TimeInput, ABareNumberGetsItsCauseEverywhere) {
    const Words cause{"seconds since 1970", "@"};
    expect_ended(run(dump_command("cat", {"--since", "1767319445"})), 2, cause);
    expect_ended(seek_to("1767319445"), 1, joined(cause, {"past the end"}));
    expect_ended(append_line("ndjson", R"({"timestamp":1767319445,"payload":""})"), 1, cause);
    expect_ended(append_line("pipe", "[1767319445 | orders | 1] p"), 0, cause);
}

TEST_F(TimeInput, AZoneNameGetsItsCauseEverywhere) {
    const std::string time = "2026-01-02 03:04:05 CST";
    const Words cause{"zone \"CST\"", "offset"};
    expect_ended(run(dump_command("cat", {"--until", time})), 2, cause);
    expect_ended(seek_to(time), 2, cause);
    expect_ended(append_line("ndjson", R"({"payload":"","timestamp":")" + time + "\"}"), 1, cause);
    expect_ended(append_line("pipe", "[" + time + " | orders] p"), 0, cause);
}

class KcatInput : public ToolTest {
protected:
    /// A line of `kcat -J`, with these fields after the offset.
    static std::string line_with(std::string_view fields) {
        return fmt::format(R"({{"topic":"orders","partition":0,"offset":7,{}}})", fields) + '\n';
    }

    [[nodiscard]] Finished import(std::string_view input, const Words& flags = {}) const {
        return run(append_command(joined({"--input", "kcat"}, flags)), input);
    }

    /// Imports a `kcat -J` line with these fields, and returns the record as `ssdump cat` prints it
    /// in `format`.
    [[nodiscard]] std::string imported(std::string_view fields, const std::string& format) const {
        append({"--input", "kcat"}, line_with(fields));
        return cat({"-n", "1", "--format", format});
    }
};

TEST_F(KcatInput, GivesTopicKeyTimeHeadersAndPayload) {
    EXPECT_EQ(imported(R"("tstype":"create","ts":1767319445678,"broker":1,)"
                       R"("headers":["trace","a1"],"key":"c17","payload":"{\"id\":7}")",
                       "ndjson"),
              R"({"key":"orders","sequence":1,"timestamp":"2026-01-02T02:04:05.678000000Z",)"
              R"("partition_key":"c17","headers":{"trace":"a1"},"payload":"{\"id\":7}"})"
              "\n");
}

TEST_F(KcatInput, TakesEachSpellingOfHeaders) {
    for (const std::string headers :
         {R"(["a","1","a","2","b",null])", R"({"a":"1","a":"2","b":null})",
          R"({"a":["1","2"],"b":[null]})"}) {
        EXPECT_THAT(imported(R"("key":null,"payload":"p","headers":)" + headers, "text"),
                    ::testing::EndsWith(" [a=1, a=2, b=] p\n"));
    }
}

TEST_F(KcatInput, KeepsBytesThatAreNotUtf8) {
    EXPECT_THAT(
        imported("\"headers\":[\"h\",\"\xfe\"],\"key\":\"\xff\\u0001\","
                 "\"payload\":\"\\u0000\x80\\\"\xc3\\n\"",
                 "ndjson"),
        ::testing::HasSubstr(R"("partition_key_base64":"/wE=",)"
                             R"("headers_base64":{"h":"/g=="},"payload_base64":"AIAiwwo=")"));
}

TEST_F(KcatInput, StoresDecodedAvroAsItsJsonText) {
    EXPECT_THAT(imported(R"("key":{"id": 7},"key_schema_id":1,"payload":{"é": 1.10},)"
                         R"("value_schema_id":2)",
                         "ndjson"),
                ::testing::HasSubstr(
                    R"("partition_key":"{\"id\": 7}","headers":{},"payload":"{\"é\": 1.10}")"));
}

TEST_F(KcatInput, AMessageWithNoTimeGetsThatOfTheCommit) {
    for (const std::string time : {"", R"("ts":-1,)", R"("tstype":"unknown","ts":0,)"}) {
        append({"--input", "kcat"}, line_with(time + R"("key":null,"payload":"now")"));
    }
    EXPECT_THAT(imported(R"("tstype":"create","ts":0,"key":null,"payload":"then")", "text"),
                ::testing::StartsWith("1970-01-01T00:00:00.000"));
    EXPECT_EQ(payloads({"--since", "1h"}), "now\nnow\nnow\n");
}

TEST_F(KcatInput, TombstonesBecomeEmptyPayloadsWhichIsMentionedOnce) {
    const std::string line = line_with(R"("key":"gone","payload":null)");
    const Finished finished = import(line + line);
    expect_ended(finished, 0, {"line 1", "tombstone"});
    EXPECT_EQ(std::ranges::count(finished.err, '\n'), 1);
    EXPECT_EQ(payloads(), "\n\n");
}

TEST_F(KcatInput, FallsBackOnTheFlagsAsNdjsonDoes) {
    append({"--input", "kcat", "--key", "other", "--header", "a=flag", "--header", "b=flag"},
           line_with(R"("headers":["a","line"],"payload":"1")") + R"({"key":"c17","payload":"2"})");
    EXPECT_THAT(cat({"--key", "orders"}), ::testing::EndsWith(" [a=line, b=flag] 1\n"));
    EXPECT_EQ(payloads({"--key", "other"}), "2\n");
    expect_ended(import(R"({"key":"c17","payload":"3"})"), 1, {"no \"topic\"", "--key"});
}

TEST_F(KcatInput, ABadLineIsNamedWithItsCauseAndAllBeforeItIsKept) {
    for (const auto& [line, cause] : std::vector<std::pair<std::string, std::string>>{
             {line_with(R"("payload":null,"payload_error":"no schema\u001b")"), "no schema\\x1b"},
             {line_with(R"("key":null,"key_error":"bad magic","payload":"p")"), "without -s"},
             {line_with(R"("ts":1767319445000000,"payload":"p")"), "milliseconds"},
             {line_with(R"("ts":1767319445.5,"payload":"p")"), "milliseconds"},
             {line_with(R"("headers":["a"],"payload":"p")"), "no value"},
             {line_with(R"("headers":"a=b","payload":"p")"), "\"headers\" takes"},
             {line_with(R"("key":"k")"), "no \"payload\""},
             {line_with("\"payload\":\xff"), "valid JSON"},
             {"\xff\xfe{\0}\0\n\0"s, "UTF-16"},
             {"a payload, from kcat without its flag\n", "JSON"}}) {
        expect_ended(import(line_with(R"("payload":"kept")") + line), 1,
                     {"line 2", cause, "1 record"});
    }
}

TEST_F(KcatInput, IsRefusedAsNdjsonWithTheNameOfItsFlag) {
    for (const char* fields :
         {R"("ts":1767319445000,"key":"c17","payload":"x")", R"("key":null,"payload":null)",
          R"("headers":["a","b"],"key":"c17","payload":"x")", R"("key":{"id":7},"payload":"x")",
          "\"key\":\"c17\",\"payload\":\"\xff\""}) {
        expect_ended(run(append_command({"--input", "ndjson", "--key", "k"}), line_with(fields)), 1,
                     {"line 1", "--input kcat", "0 records"});
    }
}

TEST_F(KcatInput, NdjsonThatOnlySharesSomeFieldsWithItIsStillRead) {
    const std::string input = R"({"key":"k","topic":"t","offset":7,"ts":1,"payload":"1"})"
                              "\n" +
                              line_with(R"("payload":"2")") +
                              line_with(R"("key":"k","timestamp":"2026-01-02","payload":"3")") +
                              R"({"x":1,"payload":{"topic":"t","partition":0,"offset":7,"key":1}})";
    expect_ended(run(append_command({"--input", "ndjson", "--key", "k"}), input), 0);
    EXPECT_EQ(payloads({"--key", "k", "--count", "3"}), "1\n2\n3\n");
}

TEST_F(KcatInput, IsNoFormatOfOutput) {
    expect_ended(run(dump_command("cat", {"--format", "kcat"})), 2, {"is not one of"});
}

using SavedInput = ToolTest;

TEST_F(SavedInput, EachFormatGivesTheSameHoweverItWasSavedOrJoined) {
    const std::string mark = "\xef\xbb\xbf";
    int key = 0;
    for (const auto& [format, line] : std::vector<std::pair<std::string, std::string>>{
             {"ndjson", R"({"payload":"één"})"},
             {"kcat", R"({"key":null,"payload":"één"})"},
             {"pipe", "[2026-01-02T03:04:05] één"}}) {
        for (const std::string& input :
             {line + "\n" + line, line + "\r\n" + line + "\r\n", mark + line + "\n" + line + "\n",
              mark + "\r\n\n" + line + "\n \t\r\n" + line + "\n\n",
              mark + line + "\r\n" + mark + line + "\r\n" + mark}) {
            append({"--input", format, "--key", std::to_string(++key)}, input);
            EXPECT_EQ(payloads({"--key", std::to_string(key)}), "één\néén\n") << input;
        }
        expect_ended(run(append_command({"--input", format, "--key", "k"}), line + "\r" + line), 1,
                     {"CR alone"});
    }
}

}  // namespace
}  // namespace streamfile::testing
