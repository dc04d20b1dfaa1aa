#include "format/pipe/pipe_line.hpp"

#include "format/bytes/base64.hpp"
#include "format/text/time_text.hpp"
#include "tests/support/any_record.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace streamfile::testing {
namespace {

using namespace detail;
using namespace std::string_literals;

std::string line_of(const Contents& contents) {
    const Headers headers = contents.owned_headers();
    std::string line;
    append_pipe_line(line, {"jobs", 12, *parse_timestamp("2031-05-06T07:08:09.987654321Z"), headers,
                            contents.payload, contents.partition_key, ""});
    return line;
}

std::string wrapped(const Contents& contents) {
    return line_of(contents).substr(std::string{"[2031-05-06T07:08:09.987 | jobs | 12] "}.size());
}

std::string envelope(std::string prefix, std::string_view bytes) {
    append_base64(prefix, bytes);
    return prefix;
}

Contents opened(std::string_view payload) {
    Record record;
    record.payload = payload;
    EnvelopeOpener opener;
    opener.open(record);
    return Contents::of(record);
}

/// `TIME/KEY/SEQUENCE/PAYLOAD`, after a `!` if the bracket is a stray one.
std::string fields_of(std::string_view text) {
    const PipeLine line = PipeLineParser{}.parse({text, 2}).value().value();
    std::string time;
    if (line.time) append_timestamp(time, *line.time);
    return fmt::format("{}{}/{}/{}/{}", line.has_stray_bracket ? "!" : "", time, line.key,
                       line.sequence ? std::to_string(*line.sequence) : "", line.payload);
}

TEST(PipeLines, AreWrittenWithMillisecondsAndNoZone) {
    EXPECT_EQ(line_of({{}, "[7]", ""}), "[2031-05-06T07:08:09.987 | jobs | 12] [7]");
}

TEST(PipeLines, MayLeaveFieldsOut) {
    const std::string time = "2031-05-06T07:08:09.000000000Z";
    EXPECT_EQ(fields_of("[2031-05-06T07:08:09 | jobs | 4 | 2] [a] b"), time + "/jobs/4/[a] b");
    EXPECT_EQ(fields_of(" [ 2031-05-06T07:08:09|jobs ]\tp \u3000"), time + "/jobs//p");
    EXPECT_EQ(fields_of("[2031-05-06T07:08:09.25] p"), "2031-05-06T07:08:09.250000000Z///p");
    EXPECT_EQ(fields_of("[jobs | 0] p"), "/jobs/0/p");
    EXPECT_EQ(fields_of("[jobs]"), "/jobs//");
    EXPECT_EQ(fields_of("p [jobs]"), "///p [jobs]");
    EXPECT_EQ(fields_of("[jobs] a\0b"s), "/jobs//a\0b"s);
}

TEST(PipeLines, TakeOtherSpellingsOfATime) {
    for (const std::string time : {"2031-05-06 07:08:09", "2031-05-06T09:08:09+02:00",
                                   "2031-05-06T07:08:09.00000000099999999999999"}) {
        EXPECT_EQ(fields_of("[" + time + " | k] p"), "2031-05-06T07:08:09.000000000Z/k//p");
    }
}

TEST(PipeLines, TakeATimeAsOtherProgramsPrintIt) {
    const std::string time = "2031-05-06T07:08:09.000000000Z";
    EXPECT_EQ(fields_of("[Tue May 06 2031 09:08:09 GMT+0200 (Central European Summer Time) | k] p"),
              time + "/k//p");
    EXPECT_EQ(fields_of("[2031-05-06 07:08:09 UTC] p"), time + "///p");
}

TEST(PipeLines, LeaveTheDateOfALogLineInThePayload) {
    for (const std::string text : {"[Tue May 06 07:08:09.123456 2031] [core:error] p", "[@42] p",
                                   "[06/May/2031:07:08:09 +0000] p"}) {
        EXPECT_EQ(fields_of(text), "!///" + text);
    }
}

TEST(PipeLines, WithATimeOutOfRangeAreRefusedAndDoNotLoseTheirKey) {
    EXPECT_THAT(PipeLineParser{}.parse({"[9999-01-01T00:00:00 | k] p"}).error().message,
                ::testing::HasSubstr("is not a time between"));
}

TEST(PipeLines, KeepABracketThatIsNoHeaderInThePayload) {
    for (const std::string text :
         {"[4, 5]", "[]", "[jobs", "[a | b] p", "[a | 1 | 2 | 3] p", "[a | -1] p", "[a |] p",
          "[a | 99999999999999999999] p", "[2031-13-06T07:08:09 | a] p",
          "[2031-05-06T07:08:99999999999] p", "[2031-05-06T07:08-0;] p"}) {
        EXPECT_EQ(fields_of(text), "!///" + text);
    }
}

TEST(Envelopes, AreUsedOnlyWhereALineWouldLoseSomething) {
    for (const std::string plain : {"a b", "[x]", "é", "rs3:", "a\tb"}) {
        EXPECT_EQ(wrapped({{}, plain, ""}), plain);
    }
    for (const std::string payload : {"", " a", "a\u00a0", "a\nb", "a\rb", "\xe9", "rs2:"}) {
        EXPECT_EQ(wrapped({{}, payload, ""}), envelope("rs1:", "\0\0\0\0"s + payload));
    }
}

TEST(Envelopes, HoldHeadersAsTextWhereThatKeepsThem) {
    EXPECT_EQ(wrapped({{{"to", "a:b"}, {"n", ""}}, "p", ""}),
              envelope("rs1:", "\0\0\0\x0cto: a:b\nn: \np"s));
    EXPECT_EQ(wrapped({{{"n:", "v"}}, "p", ""}),
              envelope("rs2:", "\0\0\0\x0b\0\0\0\2n:\0\0\0\1vp"s));
    EXPECT_EQ(opened(envelope("rs1:", "\0\0\0\x08 n :v:w p"s)),
              (Contents{{{"n", "v:w"}}, "p", ""}));
}

TEST(Envelopes, AreOpenedPastAHeaderLineWithNoColon) {
    EXPECT_EQ(opened(envelope("rs1:", "\0\0\0\x10n: one\ntwo\n\nm:v\np"s)),
              (Contents{{{"n", "one"}, {"m", "v"}}, "p", ""}));
    EXPECT_EQ(opened(envelope("rs1:", "\0\0\0\3no\n"s)), (Contents{{}, "", ""}));
}

TEST(Envelopes, KeepHeaderBytesThatAreNotUtf8) {
    EXPECT_EQ(opened(envelope("rs1:", "\0\0\0\x10\x80 : caf\xe9 \r\nn:v\u00a0p"s)),
              (Contents{{{"\x80", "caf\xe9"}, {"n", "v"}}, "p", ""}));
}

TEST(Envelopes, ThatAreMalformedAreOrdinaryPayloads) {
    for (const std::string& payload :
         {"rs1:"s, "rs1:AAAAAA"s, "rs1:AAAAAB=="s, "rs1:AAAAAA==AAAA"s, "rs1:AAAA AAA"s,
          envelope("rs1:", "\0\0\0"s), envelope("rs1:", "\xff\xff\xff\xffp"),
          envelope("rs2:", "\0\0\0\5\0\0\0\1n"s), envelope("rs2:", "\0\0\0\4\xff\xff\xff\xff"s)}) {
        EXPECT_EQ(opened(payload), (Contents{{}, payload, ""}));
    }
}

TEST(PipeLines, CarryAnyHeadersAndPayload) {
    EXPECT_TRUE(rc::check([] {
        for (int round = 0; round < 50; ++round) {
            const Contents contents = any_contents();
            const std::string text = line_of(contents);
            RC_ASSERT(is_utf8(text) && text.find_first_of("\r\n") == text.npos);
            const PipeLine line = PipeLineParser{}.parse({text, 1}).value().value();
            RC_ASSERT(line.key == "jobs" && opened(line.payload) == contents);
        }
    }));
}

}  // namespace
}  // namespace streamfile::testing
