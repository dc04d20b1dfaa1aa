#include "tools/text/quantity.hpp"

#include "format/errors/try.hpp"
#include "format/text/name.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <initializer_list>
#include <limits>

namespace streamfile::tools {
namespace {

struct Unit {
    std::string_view name;
    std::uint64_t factor;
};

Result<std::uint64_t> parse_scaled(std::string_view text, std::initializer_list<Unit> units,
                                   std::uint64_t greatest, std::string_view expected) {
    std::uint64_t number = 0;
    const char* const end = text.data() + text.size();
    const auto [suffix, error] = std::from_chars(text.data(), end, number);
    const auto* unit = std::ranges::find(units, std::string_view{suffix, end}, &Unit::name);
    if (error == std::errc::invalid_argument || unit == units.end()) {
        return detail::fail(ErrorCode::invalid_argument, "{} is not {}", detail::quoted(text),
                            expected);
    }
    if (error != std::errc{} || number > greatest / unit->factor) {
        return detail::fail(ErrorCode::limit_exceeded, "{} is too large", detail::quoted(text));
    }
    return number * unit->factor;
}

/// Returns `fraction * parts`, rounded. A fraction strictly between 0 and 1 is never rounded to 0
/// or to `parts`.
std::uint64_t in_parts(double fraction, double parts) {
    const double rounded = std::round(fraction * parts);
    if (fraction <= 0) return 0;
    return static_cast<std::uint64_t>(fraction < 1 ? std::clamp(rounded, 1.0, parts - 1)
                                                   : std::min(rounded, 1e18));
}

}  // namespace

Result<std::uint64_t> parse_count(std::string_view text) {
    return parse_scaled(text, {{"", 1}}, std::numeric_limits<std::uint64_t>::max(),
                        "a whole number, 0 or more");
}

Result<std::uint64_t> parse_size(std::string_view text) {
    constexpr std::uint64_t k = 1024;
    return parse_scaled(text,
                        {{"", 1},
                         {"B", 1},
                         {"K", k},
                         {"KiB", k},
                         {"M", k * k},
                         {"MiB", k * k},
                         {"G", k * k * k},
                         {"GiB", k * k * k},
                         {"T", k * k * k * k},
                         {"TiB", k * k * k * k}},
                        std::numeric_limits<std::int64_t>::max(), "a size, such as 64M or 10GiB");
}

Result<std::chrono::nanoseconds> parse_duration(std::string_view text) {
    using std::chrono::nanoseconds;
    constexpr std::uint64_t second = 1'000'000'000;
    return nanoseconds{SF_TRY(parse_scaled(text,
                                           {{"ms", second / 1000},
                                            {"s", second},
                                            {"m", 60 * second},
                                            {"h", 3600 * second},
                                            {"d", 86'400 * second}},
                                           nanoseconds::max().count(),
                                           "a duration, such as 250ms, 2s, 15m, 3h or 7d"))};
}

std::string format_size(std::uint64_t size_bytes) {
    if (size_bytes < 1024) return fmt::format("{} B", size_bytes);
    constexpr std::array units{"KiB", "MiB", "GiB", "TiB"};
    double size = static_cast<double>(size_bytes) / 1024;
    std::size_t unit = 0;
    for (; size >= 1024 && unit + 1 < units.size(); ++unit) size /= 1024;
    return fmt::format("{:.1f} {}", size, units[unit]);
}

std::string format_duration(std::chrono::milliseconds duration) {
    const auto count = static_cast<std::uint64_t>(duration.count());
    for (const Unit unit : {Unit{"d", 86'400'000}, {"h", 3'600'000}, {"m", 60'000}, {"s", 1000}}) {
        if (count % unit.factor == 0) return fmt::format("{}{}", count / unit.factor, unit.name);
    }
    return fmt::format("{}ms", count);
}

std::string format_rate(double per_second) {
    if (per_second <= 0) return "0";
    if (per_second < 9.95) return fmt::format("{:.1f}", std::max(per_second, 0.1));
    if (per_second < 999.5) return fmt::format("{:.0f}", per_second);
    if (per_second < 999'950) return fmt::format("{:.1f}k", per_second / 1e3);
    return fmt::format("{:.1f}M", per_second / 1e6);
}

std::string format_percent(double fraction) {
    return fmt::format("{}%", in_parts(fraction, 100));
}

std::string format_bar(double fraction) {
    constexpr std::size_t cells = 10;
    std::string bar(in_parts(std::min(fraction, 1.0), cells), '#');
    bar.resize(cells, '.');
    return bar;
}

std::string counted(std::uint64_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace streamfile::tools
