#include "tools/text/time.hpp"

#include "format/text/time_text.hpp"
#include "tools/text/quantity.hpp"

namespace streamfile::tools {

Result<Timestamp> parse_time_or_age(std::string_view text, Timestamp now) {
    const auto age = parse_duration(text);
    if (age) return now - *age;
    if (age.error().code == ErrorCode::limit_exceeded) return tl::unexpected(age.error());
    auto time = detail::parse_timestamp(text);
    if (!time && time.error().code == ErrorCode::invalid_argument) {
        time.error().message += "; or give an age, such as 15m";
    }
    return time;
}

std::string format_second(Timestamp time) {
    std::string text;
    detail::append_timestamp(text, time);
    return text.substr(0, text.find('.')) + 'Z';
}

}  // namespace streamfile::tools
