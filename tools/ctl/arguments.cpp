#include "tools/ctl/arguments.hpp"

#include "format/errors/try.hpp"
#include "format/text/name.hpp"
#include "tools/text/quantity.hpp"
#include "tools/text/time.hpp"

namespace streamfile::tools {
namespace {

/// Parses a range such as `7`, `7-9` or `7-`. Returns nothing if it is invalid.
std::optional<SequenceRange> parse_range(std::string_view text) {
    const std::size_t dash = text.find('-');
    SequenceRange range{parse_count(text.substr(0, dash)).value_or(0)};
    if (dash == text.npos) {
        range.last = range.first;
    } else if (dash + 1 < text.size()) {
        range.last = parse_count(text.substr(dash + 1)).value_or(0);
    }
    return range.first > 0 && range.first <= range.last ? std::optional{range} : std::nullopt;
}

}  // namespace

Result<Position> parse_position(std::string_view text) {
    if (text == "beginning") return Position::beginning();
    if (text == "end") return Position::end();
    if (!text.empty() && text.find_first_not_of("0123456789") == text.npos) {
        return parse_count(text).map(Position::sequence);
    }
    const Result<Timestamp> time = parse_time_or_age(text, std::chrono::system_clock::now());
    if (time) return Position::time(*time);
    return detail::fail(ErrorCode::invalid_argument,
                        "expected beginning, end, a sequence or a time, and {}",
                        time.error().message);
}

void declare_subscription(CommandLine& line, std::filesystem::path& file, std::string& name) {
    line.path("FILE", "The stream file", file);
    line.value({"--name", "N", "The subscription, as 'ssdump info' lists it"}, name, parse_name,
               CommandLine::Occurs::once);
}

Result<void> add_ranges(std::vector<SequenceRange>& ranges, std::string_view text) {
    while (true) {
        const std::size_t comma = text.find(',');
        std::string_view item = text.substr(0, comma);
        while (item.starts_with(' ')) item.remove_prefix(1);
        const std::optional<SequenceRange> range = parse_range(item);
        if (!range) {
            return detail::fail(ErrorCode::invalid_argument,
                                "{} is not a sequence from 1 on, or a range such as 10-20 or 10-",
                                detail::quoted(item));
        }
        ranges.push_back(*range);
        if (comma == text.npos) return {};
        text.remove_prefix(comma + 1);
    }
}

}  // namespace streamfile::tools
