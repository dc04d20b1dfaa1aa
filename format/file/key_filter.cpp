#include "format/file/key_filter.hpp"

#include "format/bytes/bytes.hpp"

namespace streamfile::detail {

std::string encode_key_filter(const KeyFilter& filter) {
    Buffer out;
    out.string(filter.pattern.text());
    for (const std::string& key : filter.excluded) out.string(key);
    return std::string{out.view()};
}

KeyFilter decode_key_filter(std::string_view value) {
    Parser parser{value};
    KeyFilter filter{Pattern::parse(parser.string()).value_or(Pattern{})};
    while (parser.ok() && !parser.empty()) filter.excluded.emplace_back(parser.string());
    return parser.ok() ? filter : KeyFilter{};
}

}  // namespace streamfile::detail
