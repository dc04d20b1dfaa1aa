#include "format/text/time_text.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace streamfile::detail {
namespace {

/// Parses the text, and returns the time in UTC or the error's message.
std::string reading_of(std::string_view text) {
    const Result<Timestamp> time = parse_timestamp(text);
    if (!time) return time.error().message;
    std::string formatted;
    append_timestamp(formatted, *time);
    return formatted;
}

void expect_all_mean(std::string_view time, std::initializer_list<std::string_view> spellings) {
    for (const std::string_view text : spellings) EXPECT_EQ(reading_of(text), time) << text;
}

void expect_all_refused(const std::string& cause, std::initializer_list<std::string_view> texts) {
    for (const std::string_view text : texts) {
        EXPECT_THAT(reading_of(text), ::testing::HasSubstr(cause)) << text;
    }
}

TEST(Times, AreReadAsCommonProgramsPrintThem) {
    expect_all_mean("2026-01-02T02:04:05.000000000Z",
                    {
                        "2026-01-02T03:04:05,000000000+01:00",  // date -Ins
                        "2026-01-02 03:04:05+01:00",            // date --rfc-3339, Python
                        "Fri, 02 Jan 2026 03:04:05 +0100",      // date -R
                        "Fri Jan  2 02:04:05 UTC 2026",         // date -u
                        "Fri Jan  2 02:04:05 AM UTC 2026",      // The same in en_US
                        "Fri 02 Jan 2026 02:04:05 AM UTC",      // The same with an older glibc
                        "Fri  2 Jan 02:04:05 GMT 2026",         // The same in en_GB
                        "Thu Jan  1 23:04:05 -03 2026",         // date in Brazil
                        "@1767319445",
                        "2026-01-02 02:04:05 UTC",
                        "2026-01-02 02:04:05 gmt",
                        "2026-01-02 02:04:05+00",         // PostgreSQL
                        "Fri Jan 2 03:04:05 2026 +0100",  // git log
                        "2026-01-02 03:04:05 +0100",      // git --date=iso, Ruby
                        "1767319445 +0100",               // git --date=raw
                        "Fri 2026-01-02 02:04:05 UTC",    // journalctl -o short-full
                        "2026-01-02 03:04:05 +0100 CET",  // Go
                        "2026-01-01 23:04:05 -0300 -03 m=+0.000012001",
                        "2026/01/02 02:04:05",            // Go's log, nginx
                        "Fri Jan  2 02:04:05 2026",       // ctime
                        "2026-01-02 03:04:05 UTC+01:00",  // Python's %Z
                        "Fri Jan 02 2026 03:04:05 GMT+0100 (Central European Standard Time)",
                        "Fri, 02 Jan 2026 02:04:05 GMT",            // HTTP
                        "Fri, 02-Jan-2026 02:04:05 GMT",            // Cookies
                        "2 Jan 2026 03:04:05 +0100 (CET)",          // Mail
                        "02/Jan/2026:03:04:05 +0100",               // Access logs
                        "2026-01-02T03:04:05+01:00[Europe/Paris]",  // Java
                        "Jan 2, 2026, 2:04:05\u202fAM",
                        "Thursday, January 1, 2026 9:04:05 PM -05:00",
                        "Jan  2 02:04:05 2026 GMT",  // OpenSSL
                        "20260102T020405Z",
                        " 2026-01-02T02:04:05Z\r\n",
                    });
}

TEST(Times, KeepTheirFractionToTheNanosecond) {
    expect_all_mean("2026-01-02T02:04:05.123456789Z",
                    {"@1767319445.123456789", "@1767319445,1234567891",
                     "2026-01-02 02:04:05,123456789", "Fri Jan 02 02:04:05.123456789 2026 UTC"});
    expect_all_mean("1969-12-31T23:59:59.500000000Z", {"@-0.5"});
}

TEST(Times, MayStopAtTheHourIfAZoneFollows) {
    expect_all_mean("2026-01-02T02:00:00.000000000Z", {"2026-01-02T03+01:00", "2026-01-02T02Z"});
    expect_all_refused("is not a time", {"2026-01-02T03", "2026-01-02 03-04"});
}

TEST(Times, AtTwelveOClockAreMidnightOrNoon) {
    expect_all_mean("2026-01-02T00:00:00.000000000Z",
                    {"2 Jan 2026 12:00 am", "January 2, 2026", "2026-01-02 UTC"});
    expect_all_mean("2026-01-02T12:00:00.000000000Z", {"2 Jan 2026 12:00PM"});
}

TEST(Times, ThatAreAmbiguousAreRefusedWithTheCauseAndTheFix) {
    expect_all_refused("seconds or milliseconds: write seconds since 1970 after an @",
                       {"1767319445", "1767319445000", "1767319445.5", "20260102"});
    expect_all_refused("zone \"CST\"", {"2026-01-02 03:04:05 CST", "Fri Jan  2 03:04:05 CST 2026"});
    expect_all_refused("write its offset", {"2026-01-02 03:04 IST", "2026-01-02 03:04 Asia/Tokyo"});
    expect_all_refused("the day or the month: write the year first",
                       {"01/02/2026", "1/2/2026, 3:04:05 AM", "01.02.2026", "01-02-26"});
    expect_all_refused("no year of four digits",
                       {"Jan 02 03:04:05", "Friday, 02-Jan-26 03:04:05 GMT"});
    expect_all_refused("that date is a Friday", {"Mon, 02 Jan 2026 03:04:05 GMT"});
}

TEST(Times, OutOfRangeAreRefused) {
    expect_all_refused("is not a time between", {"@9223372037", "@-9223372037", "1 Jan 2263",
                                                 "@99999999999999999999999999999999999999999"});
    expect_all_refused("seconds, not milliseconds", {"@1767319445000"});
}

TEST(Times, WithAnythingLeftOverOrImpossibleAreRefused) {
    expect_all_refused("is not a time, such as",
                       {"@", "@-", "@1x", "Fri", "Jan 2026", "30 Feb 2026", "2 Jan 2026 13:00 PM",
                        "2 Jan 2026 0:30 AM", "2026-01-02 03:04:05 +0100 PM", "2026-01-02-05",
                        "2026-01-02 03:04:05 +0100 +0200", "2026-01-02 03:04:05 UTC CET",
                        "2026-01-02 03:04:05 (CST)", "2026-01-02 03:04:05 +0100 (CET",
                        "2026-01-02 03:04:05 2027", "2026-01-02 03:04:05,", "\xff"});
}

}  // namespace
}  // namespace streamfile::detail
