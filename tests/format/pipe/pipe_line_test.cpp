#include "format/pipe/pipe_line.hpp"

#include "format/text/time_text.hpp"
#include "tests/support/pipe_lines.hpp"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace streamfile::testing {
namespace {

using namespace detail;
using namespace std::string_literals;

/// Parses a line and returns `TIME/KEY/SEQUENCE/PAYLOAD`. The result starts with `!` if the line
/// starts with a `[` that does not open a valid header.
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

TEST(PipeLines, CarryAnyHeadersAndPayload) {
    EXPECT_TRUE(rc::check([] {
        for (int round = 0; round < 50; ++round) {
            const Contents contents = any_contents();
            const std::string text = line_of(contents);
            RC_ASSERT(is_utf8(text) && text.find_first_of("\r\n") == text.npos);
            const PipeLine line = PipeLineParser{}.parse({text, 1}).value().value();
            RC_ASSERT(line.key == "jobs" && open_envelope(line.payload) == contents);
        }
    }));
}

}  // namespace
}  // namespace streamfile::testing
