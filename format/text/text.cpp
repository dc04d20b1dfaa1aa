#include "format/text/text.hpp"

#include "format/errors/assert.hpp"
#include "format/errors/try.hpp"
#include "format/text/utf8.hpp"

#include <algorithm>

namespace streamfile::detail {
namespace {

bool is_white_space(std::uint32_t code) {
    if (code < 0x80) return code == ' ' || (code >= '\t' && code <= '\r');
    return code == 0x85 || code == 0xa0 || code == 0x1680 || (code >= 0x2000 && code <= 0x200a) ||
           code == 0x2028 || code == 0x2029 || code == 0x202f || code == 0x205f || code == 0x3000;
}

}  // namespace

std::size_t utf8_prefix_bytes(std::string_view bytes) {
    return utf8::find_invalid(bytes.begin(), bytes.end()) - bytes.begin();
}

std::string_view trimmed(std::string_view text) {
    SF_ASSERT(is_utf8(text));
    auto begin = text.begin();
    auto end = text.end();
    for (auto next = begin; begin != end && is_white_space(utf8::unchecked::next(next));) {
        begin = next;
    }
    for (auto prior = end; begin != end && is_white_space(utf8::unchecked::prior(prior));) {
        end = prior;
    }
    return {begin, end};
}

Result<std::string_view> text_of(const Line& line, std::string_view other_remedy, Nul nul) {
    std::string_view text = line.bytes;
    const std::size_t first_nul = nul == Nul::refused ? text.find('\0') : text.npos;
    if (const std::size_t bad = std::min(utf8_prefix_bytes(text), first_nul); bad < text.size()) {
        return fail(ErrorCode::invalid_argument,
                    "byte {} is 0x{:02x}, which is not UTF-8 text: if the input is UTF-16 or "
                    "Latin-1, convert it with iconv{}",
                    bad + 1, static_cast<unsigned char>(text[bad]), other_remedy);
    }
    if (line.number == 1 && text.starts_with(byte_order_mark)) {
        text.remove_prefix(byte_order_mark.size());
    }
    if (text.ends_with('\r')) text.remove_suffix(1);
    if (line.number == 1 && !line.terminated && text.find('\r') != text.npos) {
        return fail(ErrorCode::invalid_argument,
                    "the input's lines end in CR alone: convert it with tr '\\r' '\\n'{}",
                    other_remedy);
    }
    return text;
}

}  // namespace streamfile::detail
