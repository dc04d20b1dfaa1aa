#include "format/seastreamer/envelope.hpp"

#include "format/bytes/base64.hpp"
#include "format/bytes/big_endian.hpp"
#include "format/headers/headers_access.hpp"
#include "format/text/text.hpp"

#include <algorithm>

namespace streamfile::detail {
namespace {

constexpr std::string_view text_prefix = "rs1:";
constexpr std::string_view binary_prefix = "rs2:";
/// If an envelope's last header has this name, its value is the record's partition key.
constexpr std::string_view partition_header = "x-streamfile-partition-key";

bool looks_wrapped(std::string_view payload) {
    return payload.starts_with(text_prefix) || payload.starts_with(binary_prefix);
}

/// Whether `bytes` would be read back unchanged if they were written as a line of text.
bool survives_a_line(std::string_view bytes) {
    return bytes.find('\n') == bytes.npos && bytes.find('\r') == bytes.npos && is_utf8(bytes) &&
           trimmed(bytes).size() == bytes.size();
}

/// Trims white space from both ends of any bytes. If they are not UTF-8, only ASCII white space is
/// trimmed.
std::string_view trimmed_bytes(std::string_view bytes) {
    if (is_utf8(bytes)) return trimmed(bytes);
    constexpr std::string_view blanks = " \t\v\f\r";
    bytes.remove_prefix(bytes.find_first_not_of(blanks));
    return bytes.substr(0, bytes.find_last_not_of(blanks) + 1);
}

bool fits_text_block(const Header& header) {
    return survives_a_line(header.name) && survives_a_line(header.value) &&
           header.name.find(':') == header.name.npos;
}

void append_sized(std::string& out, std::string_view bytes) {
    append_big_endian(out, static_cast<std::uint32_t>(bytes.size()));
    out += bytes;
}

std::string_view sized(Parser& parser) {
    return parser.bytes(big_endian<std::uint32_t>(parser));
}

/// Returns the headers to put into the envelope: the record's own, and then its partition key under
/// the name `partition_header`. An empty partition key is normally left out. It is added if the
/// record's own last header has that name, since a reader would take that header for the key.
Headers carried_headers(const Record& record) {
    std::string_view last_name;
    for (const Header header : record.headers) last_name = header.name;
    Headers headers{record.headers};
    if (!record.partition_key.empty() || last_name == partition_header) {
        headers.add(partition_header, record.partition_key);
    }
    return headers;
}

}  // namespace

void append_enveloped(std::string& out, const Record& record, Carrier carrier) {
    const std::string_view payload = record.payload;
    if (record.headers.empty() && record.partition_key.empty() && !looks_wrapped(payload) &&
        (carrier == Carrier::file || (!payload.empty() && survives_a_line(payload)))) {
        out += payload;
        return;
    }
    const Headers headers = carried_headers(record);
    const bool is_text = std::all_of(headers.begin(), headers.end(), fits_text_block);
    std::string block;
    for (const Header header : headers) {
        if (is_text) {
            block.append(header.name).append(": ").append(header.value).append("\n");
        } else {
            append_sized(block, header.name);
            append_sized(block, header.value);
        }
    }
    std::string contents;
    append_sized(contents, block);
    contents += payload;
    out += is_text ? text_prefix : binary_prefix;
    append_base64(out, contents);
}

void EnvelopeOpener::open(Record& record) {
    if (!looks_wrapped(record.payload)) return;
    std::optional<std::string> decoded = from_base64(record.payload.substr(text_prefix.size()));
    if (!decoded) return;
    bytes_.swap(*decoded);
    Parser parser{bytes_};
    const std::string_view block = sized(parser);
    headers_.clear();
    last_ = {};
    if (!parser.ok()) return;
    if (record.payload.starts_with(text_prefix)) {
        read_text_block(block);
    } else if (!read_binary_block(block)) {
        return;
    }

    if (last_.name == partition_header) {
        record.partition_key = last_.value;
        headers_.truncate(last_offset_);
    }
    record.headers = HeadersAccess::view(headers_.view());
    record.payload = parser.rest();
}

void EnvelopeOpener::read_text_block(std::string_view block) {
    while (!block.empty()) {
        const std::string_view line = block.substr(0, block.find('\n'));
        // Skip a line with no colon. Early releases of RustStream write such lines for a value that
        // contains an LF.
        if (const std::size_t colon = line.find(':'); colon != line.npos) {
            add({trimmed_bytes(line.substr(0, colon)), trimmed_bytes(line.substr(colon + 1))});
        }
        block.remove_prefix(std::min(line.size() + 1, block.size()));
    }
}

bool EnvelopeOpener::read_binary_block(std::string_view block) {
    Parser parser{block};
    while (!parser.empty()) add({sized(parser), sized(parser)});
    return parser.ok();
}

void EnvelopeOpener::add(Header header) {
    last_ = header;
    last_offset_ = headers_.size();
    headers_.string(header.name);
    headers_.string(header.value);
}

}  // namespace streamfile::detail
