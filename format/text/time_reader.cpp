#include "format/text/time_reader.hpp"

#include "format/errors/try.hpp"
#include "format/text/name.hpp"

// GCC warns that the date library's parser for %S can use an uninitialised number. The warning is
// turned off, since no format string in this file has %S.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <date/date.h>
#pragma GCC diagnostic pop

#include <algorithm>
#include <array>
#include <charconv>
#include <sstream>

namespace streamfile::detail {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

/// Nanoseconds since 1970, with room for times that a `Timestamp` cannot hold.
using WideTime = __int128_t;

constexpr WideTime wide_second_ns = 1'000'000'000;
constexpr std::string_view blanks_around_time = " \t\r\n";

bool is_digit(char character) {
    return character >= '0' && character <= '9';
}

bool is_capital(char character) {
    return character >= 'A' && character <= 'Z';
}

bool is_letter(char character) {
    return is_capital(character) || (character >= 'a' && character <= 'z');
}

bool is_in_zone_name(char character) {
    return is_letter(character) || character == '/' || character == '_';
}

bool names_utc(std::string_view zone) {
    constexpr std::array<std::string_view, 8> names{"Z",  "z",   "UTC", "utc",
                                                    "UT", "GMT", "gmt", "Etc/UTC"};
    return std::ranges::find(names, zone) != names.end();
}

/// Reads the parts of a time from left to right. A time is seconds since 1970, or else
///
///     [weekday] date [clock [AM or PM]] [zone] [year] [zone] [remarks]
///
/// where `clock` is the time of day, and `remarks` is what `skip_remarks` skips. The separate
/// `year` is for a date that has none, such as "Jan 2".
class TimeReader {
public:
    explicit TimeReader(std::string_view text) : text_(text), rest_(text) {
        stream_.imbue(std::locale::classic());
        rest_.remove_prefix(std::min(rest_.find_first_not_of(blanks_around_time), rest_.size()));
        rest_ = rest_.substr(0, rest_.find_last_not_of(blanks_around_time) + 1);
        stream_.str(std::string{rest_});
    }

    /// Reads the whole text as a time. Returns nothing if it is not a time, and fails if the time
    /// is ambiguous or out of range.
    Result<std::optional<Timestamp>> read() {
        const std::size_t digits = next_digits().size();
        if (digits == 1 || digits == 2) SF_TRY(check_day_is_not_first());
        // Leading digits are either seconds since 1970 or the start of a date. They are taken as
        // seconds if they make up the whole text, if there are more than eight of them, or if a
        // decimal point or comma follows them.
        const bool is_number = digits > 0 && (digits == rest_.size() || digits > 8 ||
                                              rest_[digits] == '.' || rest_[digits] == ',');
        const bool counts_seconds = is_number || rest_.starts_with('@');
        const std::optional<WideTime> time = SF_TRY(counts_seconds ? read_seconds() : read_parts());
        if (!time) return std::nullopt;
        if (*time < nanoseconds::min().count() || *time > nanoseconds::max().count()) {
            return fail(ErrorCode::limit_exceeded,
                        "{} is not a time between 1677-09-22 and 2262-04-11{}", quoted(text_),
                        counts_seconds ? ": give seconds, not milliseconds" : "");
        }
        return Timestamp{nanoseconds{static_cast<nanoseconds::rep>(*time)}};
    }

private:
    [[nodiscard]] std::string_view next_while(bool (*belongs)(char)) const {
        return {rest_.begin(), std::ranges::find_if_not(rest_, belongs)};
    }
    [[nodiscard]] std::string_view next_digits() const { return next_while(is_digit); }

    bool skip(std::string_view word) {
        if (!rest_.starts_with(word)) return false;
        rest_.remove_prefix(word.size());
        return true;
    }

    /// Takes the next character if it is one of `choices`.
    bool skip_one_of(std::string_view choices) {
        return !rest_.empty() && choices.find(rest_.front()) != choices.npos &&
               skip(rest_.substr(0, 1));
    }

    bool skip_all_of(std::string_view choices) {
        const std::size_t size = rest_.size();
        while (skip_one_of(choices)) continue;
        return rest_.size() < size;
    }

    /// Reads a value with the date library's format string `layout`. On failure it consumes
    /// nothing.
    template <class Value>
    bool take(const char* layout, Value& value) {
        std::streambuf& buffer = *stream_.rdbuf();
        stream_.clear();
        buffer.pubseekoff(-std::ssize(rest_), std::ios::end, std::ios::in);
        if (!date::from_stream(stream_, layout, value)) return false;
        rest_.remove_prefix(rest_.size() - std::max<std::streamsize>(buffer.in_avail(), 0));
        return true;
    }

    /// Reads a number of one or two digits. It avoids the date library's parser, which is too slow
    /// when every line of input has a time with several numbers in it.
    template <class Duration>
    bool take_count(Duration& value) {
        const std::string_view digits = next_digits().substr(0, 2);
        int count = 0;
        std::from_chars(digits.data(), digits.data() + digits.size(), count);
        value = Duration{count};
        return !digits.empty() && skip(digits);
    }

    [[nodiscard]] tl::unexpected<Error> refuse(std::string_view cause) const {
        return fail(ErrorCode::invalid_argument, "{} {}", quoted(text_), cause);
    }

    /// Refuses a date such as 01/02/2026, which could start with the day or with the month.
    [[nodiscard]] Result<void> check_day_is_not_first() const {
        const std::string_view after = rest_.substr(next_digits().size());
        const std::size_t second = after.find_first_not_of("0123456789", 1);
        if (second == after.npos || second == 1 || after[second] != after[0] ||
            after.find_first_of("/.-") != 0) {
            return {};
        }
        return refuse(
            "could start with the day or the month: write the year first, as in 2026-01-02");
    }

    /// Reads a fraction of a second, if one follows. Digits past the ninth are dropped.
    nanoseconds read_fraction() {
        nanoseconds fraction{0};
        if (!skip(".") && !(rest_.size() > 1 && is_digit(rest_[1]) && skip(","))) return fraction;
        nanoseconds unit = 100ms;
        for (const char digit : next_digits()) {
            fraction += (digit - '0') * unit;
            unit /= 10;
            rest_.remove_prefix(1);
        }
        return fraction;
    }

    Result<std::optional<WideTime>> read_seconds() {
        const bool is_marked = skip("@");
        const int sign = skip("-") ? -1 : 1;
        if (next_digits().empty()) return std::nullopt;
        WideTime seconds = 0;
        for (const char digit : next_digits()) {
            // Cap the number so that it cannot overflow. A capped number is still out of range for
            // a `Timestamp`, so the caller reports the same error.
            seconds = std::min(seconds * 10 + (digit - '0'), wide_second_ns * wide_second_ns);
            rest_.remove_prefix(1);
        }
        const WideTime time = sign * (seconds * wide_second_ns + read_fraction().count());
        // Git prints a time as seconds since 1970 and then the author's UTC offset. Such an offset
        // does not change the time. It only shows that the number counts seconds and not
        // milliseconds.
        const bool has_offset = skip(" ") && read_offset().has_value();
        if (!rest_.empty()) return std::nullopt;
        if (is_marked || has_offset) return time;
        return refuse(
            "is a bare number, which could count seconds or milliseconds: write seconds since "
            "1970 after an @, as in @1767319445.678");
    }

    Result<std::optional<WideTime>> read_parts() {
        date::weekday weekday{};
        const bool has_weekday = !next_while(is_letter).empty() && take("%a", weekday);
        if (has_weekday) skip_all_of(", ");
        if (!read_date()) return std::nullopt;
        const std::optional<nanoseconds> clock = read_clock();
        read_zone(clock.has_value());
        if (!year_ && read_year(" ") && !offset_) read_zone(clock.has_value());
        if (!rest_.empty()) return std::nullopt;

        if (!year_) return refuse("has no year of four digits: add one");
        if (!zone_name_.empty()) {
            return refuse(fmt::format(
                "has the zone {}, and only UTC and GMT are known by name, since others differ by "
                "country or season: write its offset, such as -06:00",
                quoted(zone_name_)));
        }
        if (!(*year_ / day_).ok()) return std::nullopt;
        const date::sys_days day{*year_ / day_};
        if (has_weekday && weekday != date::weekday{day}) {
            return refuse(fmt::format("cannot be right, since that date is a {}: correct one",
                                      date::format(std::locale::classic(), "%A", day)));
        }
        return WideTime{day.time_since_epoch().count()} * nanoseconds{date::days{1}}.count() +
               (clock.value_or(0ns) - offset_.value_or(0min)).count();
    }

    bool read_date() {
        const std::size_t digits = next_digits().size();
        date::year_month_day whole{};
        if (take(digits == 8 ? "%Y%m%d" : "%F", whole) || take("%Y/%m/%d", whole)) {
            year_ = whole.year();
            day_ = whole.month() / whole.day();
            return true;
        }
        const std::array layouts{"%b %d", "%d %b", "%d-%b", "%d/%b"};
        if (std::ranges::none_of(layouts, [&](const char* layout) { return take(layout, day_); })) {
            return false;
        }
        read_year(", -/");
        return true;
    }

    /// Reads a year. A two-digit year is consumed but leaves `year_` unset, so that the error can
    /// ask for four digits.
    bool read_year(std::string_view separators) {
        const std::string_view start = rest_;
        const std::string_view digits = skip_all_of(separators) ? next_digits() : "";
        if (digits.size() == 4) return take("%Y", year_.emplace());
        if (digits.size() == 2 && skip(digits) && !rest_.starts_with(':')) return true;
        rest_ = start;
        return false;
    }

    /// Reads a time of day, and returns the time since midnight. Consumes nothing unless a valid
    /// one follows.
    std::optional<nanoseconds> read_clock() {
        const std::string_view start = rest_;
        std::chrono::hours hours{0};
        std::chrono::minutes minutes{0};
        std::chrono::seconds seconds{0};
        nanoseconds fraction{0};
        bool is_sound = skip_one_of("Tt:") || skip_all_of(", ");
        const std::string_view colon = next_digits().size() == 6 ? "" : ":";
        is_sound = is_sound && take_count(hours);
        // `date -Ihours` prints an hour with no minutes, such as T03+01:00.
        const bool is_hour_alone =
            start.starts_with('T') && rest_.substr(0, 1).find_first_of("+-Z") == 0;
        is_sound = is_sound && (is_hour_alone || (skip(colon) && take_count(minutes)));
        if (is_sound && !is_hour_alone && skip(colon)) {
            is_sound = take_count(seconds);
            fraction = read_fraction();
        }
        if (const std::optional<bool> is_pm = read_half_of_day()) {
            is_sound = is_sound && hours >= 1h && hours <= 12h;
            hours = date::make24(hours, *is_pm);
        }
        // The seconds may be 60, for a leap second.
        if (is_sound && hours < 24h && minutes < 60min && seconds <= 60s) {
            return hours + minutes + seconds + fraction;
        }
        rest_ = start;
        return std::nullopt;
    }

    /// Reads AM or PM, and returns true for PM. Returns nothing if neither follows.
    std::optional<bool> read_half_of_day() {
        const std::string_view start = rest_;
        // Java and JavaScript put a narrow no-break space (U+202F) before AM or PM.
        if (!skip(" ")) skip("\u202f");
        const std::string_view word = next_while(is_letter);
        const bool is_pm = word == "PM" || word == "pm";
        if ((is_pm || word == "AM" || word == "am") && skip(word)) return is_pm;
        rest_ = start;
        return std::nullopt;
    }

    /// Reads a zone: a name, an offset, or both, such as GMT+0100. An offset is accepted only after
    /// a time of day, because after a bare date -05 could be an hour.
    void read_zone(bool has_clock) {
        const std::string_view start = rest_;
        skip_all_of(" ");
        const std::string_view name = next_while(is_in_zone_name);
        skip(name);
        if (!name.empty() && !names_utc(name)) {
            if (name.size() > 1 && is_capital(name.front())) {
                zone_name_ = name;
                return;
            }
        } else if (has_clock && name.size() != 1 && (offset_ = read_offset())) {
            skip_remarks(true);
            return;
        } else if (!name.empty()) {
            offset_ = 0min;
            skip_remarks(false);
            return;
        }
        rest_ = start;
    }

    /// Reads a UTC offset, and consumes nothing unless a valid one follows. The date library's %z
    /// is not used, because it overflows on some invalid offsets.
    std::optional<std::chrono::minutes> read_offset() {
        const std::string_view start = rest_;
        const int sign = rest_.starts_with('-') ? -1 : 1;
        std::chrono::hours hours{0};
        std::chrono::minutes minutes{0};
        if (skip_one_of("+-") && take_count(hours) &&
            ((!skip(":") && next_digits().empty()) || take_count(minutes)) && hours < 24h &&
            minutes < 60min) {
            return sign * (hours + minutes);
        }
        rest_ = start;
        return std::nullopt;
    }

    /// Skips what programs print after a UTC offset: a zone's name, as in "[Europe/Paris]" or Go's
    /// bare "CET", and Go's reading of the monotonic clock, as in "m=+0.1".
    void skip_remarks(bool may_have_bare_name) {
        if (rest_.empty()) return;
        const std::string_view start = rest_;
        skip(" ");
        const std::string_view name = next_while(is_letter);
        if ((rest_.starts_with('(') && rest_.ends_with(')')) ||
            (rest_.starts_with('[') && rest_.ends_with(']'))) {
            rest_ = {};
        } else if (!may_have_bare_name ||
                   !(name.size() >= 3 ? skip(name) : read_offset() == offset_)) {
            rest_ = start;
        }
        if (skip(" m=")) skip_all_of("+-.0123456789");
    }

    std::string_view text_;
    /// The text that has not been consumed yet. It is always a suffix of what `stream_` holds.
    std::string_view rest_;
    std::istringstream stream_;

    std::optional<date::year> year_;
    date::month_day day_{};
    std::optional<std::chrono::minutes> offset_;
    /// The name of a zone other than UTC that came without an offset. Such a time is refused.
    std::string_view zone_name_;
};

}  // namespace

Result<std::optional<Timestamp>> recognize_timestamp(std::string_view text) {
    return TimeReader{text}.read();
}

}  // namespace streamfile::detail
