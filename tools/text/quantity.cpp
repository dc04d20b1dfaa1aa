#include "tools/text/quantity.hpp"

#include "format/name.hpp"
#include "format/try.hpp"

#include <algorithm>
#include <array>
#include <charconv>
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

std::string counted(std::uint64_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace streamfile::tools
