#include "format/text/time_text.hpp"
#include "tools/text/escape.hpp"
#include "tools/text/quantity.hpp"
#include "tools/text/signal_name.hpp"
#include "tools/text/table.hpp"
#include "tools/text/time.hpp"

#include <gtest/gtest.h>
#include <csignal>
#include <cstring>

namespace streamfile::tools {
namespace {

using namespace std::chrono_literals;

std::string formatted(Timestamp time) {
    std::string text;
    detail::append_timestamp(text, time);
    return text;
}

std::string printable(std::string_view bytes) {
    std::string text;
    append_printable(text, bytes);
    return text;
}

TEST(ToolTime, EverySpellingOfOneMomentIsThatMoment) {
    for (const char* text :
         {"2024-02-29", "2024-02-29T00:00:00Z", "2024-02-29t00:00:00z", "2024-02-29 00:00:00",
          "2024-02-29 00:00", "2024-02-29T05:30:00+05:30", "2024-02-29T05:30:00+0530",
          "2024-02-28T23:30:00-00:30", "2024-02-28 16:00:00.000000000000-08"}) {
        EXPECT_EQ(detail::parse_timestamp(text).map(formatted).value_or("refused"),
                  "2024-02-29T00:00:00.000000000Z")
            << text;
    }
}

TEST(ToolTime, WhatIsAmbiguousOrImpossibleIsRefused) {
    for (const char* text : {"",
                             "2026",
                             "1700000000",
                             "01/02/2026",
                             "01-02-2026",
                             "26-01-02",
                             "2026-02-29",
                             "2026-01-02T",
                             "2026-01-02T24:00:00",
                             "2026-01-02T03:60:00",
                             "2026-01-02T03:04:61",
                             "2026-01-02T03:04:05 CET",
                             "2026-01-02T03:04:05 01:00",
                             "2026-01-02T03:04:05Zx",
                             "2026-01-02T03:04:05+25:00",
                             "2026-01-02T03:04:05+01:",
                             "2026-01-02T03:04:Z",
                             "2026-01-02T03:04:",
                             "1600-01-01",
                             "2263-01-01"}) {
        EXPECT_FALSE(detail::parse_timestamp(text)) << text;
    }
}

TEST(ToolTime, TheEndsOfTheRangeSurviveAsText) {
    for (const Timestamp time : {Timestamp::min(), Timestamp{-1ns}, Timestamp::max()}) {
        EXPECT_TRUE(detail::parse_timestamp(formatted(time)) == time) << formatted(time);
    }
}

TEST(ToolTime, AnAgeCountsBack) {
    EXPECT_TRUE(parse_time_or_age("15m", Timestamp{1h}) == Timestamp{45min});
    EXPECT_FALSE(parse_time_or_age("999999d", Timestamp{}));
}

TEST(ToolQuantity, UnitsScale) {
    EXPECT_EQ(parse_size("4096").value(), 4096U);
    EXPECT_EQ(parse_size("64M").value(), 64U << 20);
    EXPECT_EQ(parse_size("10GiB").value(), std::uint64_t{10} << 30);
    EXPECT_EQ(parse_duration("250ms").value(), 250ms);
    EXPECT_EQ(parse_duration("7d").value(), 168h);
    EXPECT_EQ(format_size(1023), "1023 B");
    EXPECT_EQ(format_size(3 << 19), "1.5 MiB");
}

TEST(ToolQuantity, SignsFractionsAndOverflowAreRefused) {
    for (const char* text : {"", "M", "-1", "1.5G", "1,000", "1GB", "99999999T"}) {
        EXPECT_FALSE(parse_size(text)) << text;
    }
    EXPECT_FALSE(parse_duration("5"));
    EXPECT_FALSE(parse_count("18446744073709551616"));
}

TEST(ToolQuantity, ADurationIsPrintedAsItIsTyped) {
    for (const char* text : {"1ms", "1500ms", "90s", "15m", "36h", "7d"}) {
        using std::chrono::milliseconds;
        EXPECT_EQ(format_duration(std::chrono::floor<milliseconds>(*parse_duration(text))), text);
    }
}

TEST(ToolQuantity, RatesStayShort) {
    EXPECT_EQ(format_rate(0), "0");
    EXPECT_EQ(format_rate(0.01), "0.1");
    EXPECT_EQ(format_rate(9.96), "10");
    EXPECT_EQ(format_rate(999.6), "1.0k");
    EXPECT_EQ(format_rate(999'960), "1.0M");
}

TEST(ToolQuantity, RoundingNeverReachesNothingOrAll) {
    const auto shown = [](double part) { return format_percent(part) + ' ' + format_bar(part); };
    EXPECT_EQ(shown(0), "0% ..........");
    EXPECT_EQ(shown(0.0001), "1% #.........");
    EXPECT_EQ(shown(0.9999), "99% #########.");
    EXPECT_EQ(shown(1), "100% ##########");
    EXPECT_EQ(shown(2.5), "250% ##########");
}

TEST(ToolTable, WhereRoomIsShortLongNamesGoFirstAndThenColumnsByRank) {
    Table table{{{"NAME", Table::Align::name},
                 {"B", Table::Align::right, 2},
                 {"C", Table::Align::right, 1},
                 {"D"}}};
    table.add({"abcdefghijklmnopqrstuvwxyz0123", "22", "33", "44"});
    EXPECT_EQ(table.lines().at(1), "abcdefghijklmnopqrstuvwxyz0123  22  33  44");
    EXPECT_EQ(table.lines(36).at(1), "abcdefghijk..tuvwxyz0123  22  33  44");
    EXPECT_EQ(table.lines(35).at(1), "abcdefghijkl..rstuvwxyz0123  33  44");
    EXPECT_EQ(table.lines(14).at(1), "abcd..0123  44");
    EXPECT_EQ(table.lines(0).at(0), "NAME       D");
}

TEST(ToolEscape, TextInAnyScriptPasses) {
    EXPECT_EQ(printable("naïve 日本語 שלום 🙂"), "naïve 日本語 שלום 🙂");
}

TEST(ToolEscape, ControlsBeyondAsciiAreEscapedToo) {
    EXPECT_EQ(printable("\x7f \xc2\x9b \xe2\x80\xa8 \xe2\x80\xae\xe2\x80\xac"),
              R"(\x7f \u009b \u2028 \u202e\u202c)");
}

TEST(ToolEscape, OverlongSurrogateAndCutSequencesAreBytes) {
    EXPECT_EQ(printable("\xc0\x9b \xed\xa0\x80 é\xe2\x82"), R"(\xc0\x9b \xed\xa0\x80 é\xe2\x82)");
}

#ifdef __GLIBC__
TEST(ToolSignalName, IsTheOneThatGlibcGives) {
    for (int number = 1; number <= SIGRTMAX; ++number) {
        const char* const name = ::sigabbrev_np(number);
        EXPECT_EQ(signal_name(number),
                  name != nullptr ? "SIG" + std::string{name} : "signal " + std::to_string(number));
    }
}
#endif

}  // namespace
}  // namespace streamfile::tools
