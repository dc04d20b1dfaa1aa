#include "format/text/time_text.hpp"

#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "format/text/time_reader.hpp"

#include <fmt/compile.h>
#include <array>
#include <chrono>

namespace streamfile::detail {

Result<Timestamp> parse_timestamp(std::string_view text) {
    if (const std::optional<Timestamp> time = SF_TRY(recognize_timestamp(text))) return *time;
    return fail(ErrorCode::invalid_argument,
                "{} is not a time, such as 2026-01-02T03:04:05Z or 2026-01-02", quoted(text));
}

void append_timestamp(std::string& out, Timestamp time) {
    constexpr std::chrono::nanoseconds::rep second_ns = 1'000'000'000;
    // Convert to seconds first, because the midnight before `Timestamp::min()` would overflow in
    // nanoseconds.
    const auto second = std::chrono::floor<std::chrono::seconds>(time);
    const auto fraction_ns = (time.time_since_epoch().count() % second_ns + second_ns) % second_ns;
    const auto midnight = std::chrono::floor<std::chrono::days>(second);
    const std::chrono::year_month_day day{midnight};
    const std::chrono::hh_mm_ss clock{second - midnight};

    std::array<char, 64> text;
    const char* const end = fmt::format_to(
        text.data(), FMT_COMPILE("{}-{:02}-{:02}T{:02}:{:02}:{:02}.{:09}Z"), int{day.year()},
        unsigned{day.month()}, unsigned{day.day()}, clock.hours().count(), clock.minutes().count(),
        clock.seconds().count(), fraction_ns);
    out += std::string_view{text.data(), end};
}

}  // namespace streamfile::detail
