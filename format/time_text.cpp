#include "format/time_text.hpp"

#include "format/name.hpp"
#include "format/try.hpp"

// The library's %S uses an uninitialised number unless a digit follows, which is checked below.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <date/date.h>
#pragma GCC diagnostic pop

#include <fmt/compile.h>
#include <array>
#include <cctype>
#include <optional>
#include <sstream>

namespace streamfile::detail {
namespace {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;

bool at_end(std::istream& in) {
    return in.rdbuf()->in_avail() <= 0;
}

bool at_digit(std::istream& in) {
    return !at_end(in) && std::isdigit(in.peek()) != 0;
}

/// Takes the next character if it is one of `choices`.
bool skip(std::istream& in, std::string_view choices) {
    if (at_end(in) || choices.find(static_cast<char>(in.peek())) == choices.npos) return false;
    in.ignore();
    return true;
}

/// Digits past the ninth are dropped.
nanoseconds read_fraction(std::istream& in) {
    nanoseconds fraction{0};
    if (!skip(in, ".")) return fraction;
    for (nanoseconds unit = 100ms; at_digit(in); unit /= 10) {
        fraction += (in.get() - '0') * unit;
    }
    return fraction;
}

/// Reads what follows the date, as the time since that day began in UTC.
std::optional<nanoseconds> read_time_of_day(std::istringstream& in) {
    if (at_end(in)) return nanoseconds{0};
    std::chrono::hours hours{0};
    std::chrono::minutes minutes{0};
    nanoseconds seconds{0};
    std::chrono::minutes zone{0};
    if (!skip(in, "Tt ")) return std::nullopt;
    date::from_stream(in, "%H", hours);
    date::from_stream(in, ":%M", minutes);
    if (skip(in, ":")) {
        if (!at_digit(in)) return std::nullopt;
        std::chrono::seconds whole{0};
        date::from_stream(in, "%2S", whole);
        seconds = whole + read_fraction(in);
    }
    if (!at_end(in) && !skip(in, "Zz")) {
        // The library's own %z overflows on some malformed zones.
        const int sign = in.peek() == '-' ? -1 : 1;
        std::chrono::hours zone_hours{0};
        if (!skip(in, "+-")) return std::nullopt;
        date::from_stream(in, "%H", zone_hours);
        if (skip(in, ":") || !at_end(in)) date::from_stream(in, "%M", zone);
        if (zone_hours >= 24h || zone >= 60min) return std::nullopt;
        zone = sign * (zone_hours + zone);
    }
    // A leap second is number 60.
    if (in.fail() || !at_end(in) || hours >= 24h || minutes >= 60min || seconds >= 61s) {
        return std::nullopt;
    }
    return hours + minutes + seconds - zone;
}

}  // namespace

Result<Timestamp> parse_timestamp(std::string_view text) {
    std::istringstream in{std::string{text}};
    date::year_month_day day{};
    const auto time_of_day = date::from_stream(in, "%F", day) ? read_time_of_day(in) : std::nullopt;
    if (!time_of_day) {
        return fail(ErrorCode::invalid_argument,
                    "{} is not a time, such as 2026-01-02T03:04:05Z or 2026-01-02", quoted(text));
    }
    const __int128_t day_ns = nanoseconds{date::days{1}}.count();
    const __int128_t time_ns =
        date::sys_days{day}.time_since_epoch().count() * day_ns + time_of_day->count();
    if (time_ns < nanoseconds::min().count() || time_ns > nanoseconds::max().count()) {
        return fail(ErrorCode::limit_exceeded, "{} is not a time between 1677-09-22 and 2262-04-11",
                    quoted(text));
    }
    return Timestamp{nanoseconds{static_cast<nanoseconds::rep>(time_ns)}};
}

void append_timestamp(std::string& out, Timestamp time) {
    constexpr nanoseconds::rep second_ns = 1'000'000'000;
    // In whole seconds first: the start of the earliest day does not fit in nanoseconds.
    const auto second = std::chrono::floor<std::chrono::seconds>(time);
    const auto fraction_ns = (time.time_since_epoch().count() % second_ns + second_ns) % second_ns;
    const auto midnight = std::chrono::floor<date::days>(second);
    const date::year_month_day day{midnight};
    const date::hh_mm_ss clock{second - midnight};

    std::array<char, 64> text;
    const char* const end = fmt::format_to(
        text.data(), FMT_COMPILE("{}-{:02}-{:02}T{:02}:{:02}:{:02}.{:09}Z"), int{day.year()},
        unsigned{day.month()}, unsigned{day.day()}, clock.hours().count(), clock.minutes().count(),
        clock.seconds().count(), fraction_ns);
    out += std::string_view{text.data(), end};
}

}  // namespace streamfile::detail
