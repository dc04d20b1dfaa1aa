#include "format/seastreamer/seastreamer.hpp"

#include "format/bytes/big_endian.hpp"
#include "format/errors/assert.hpp"
#include "format/text/name.hpp"
#include "format/text/text.hpp"

#include <boost/crc.hpp>

namespace streamfile::detail::sea {
namespace {

using std::chrono::milliseconds;
/// CRC-16/CDMA2000.
using CrcState = boost::crc_optimal<16, 0xC867, first_crc, 0, false, false>;

constexpr std::size_t max_name_bytes = header_bytes - magic.size() - 1 - 8 - 4 - 1;

Crc continued(Crc crc, std::string_view bytes) {
    CrcState state{crc};
    state.process_bytes(bytes.data(), bytes.size());
    return state.checksum();
}

void append_short_string(std::string& out, std::string_view text) {
    SF_ASSERT(text.size() <= UINT8_MAX);
    out += static_cast<char>(text.size());
    out += text;
}

std::string_view short_string(Parser& parser) {
    return parser.bytes(parser.fixed<std::uint8_t>());
}

bool take_delimiter(Parser& parser) {
    return parser.fixed<std::uint8_t>() == delimiter;
}

void append_label(std::string& out, const Label& label) {
    append_short_string(out, label.key);
    append_big_endian(out, label.shard);
    append_big_endian(out, label.sequence);
    append_big_endian(out, label.time_ms);
}

Label read_label(Parser& parser) {
    return {std::string{short_string(parser)}, big_endian<std::uint64_t>(parser),
            big_endian<std::uint64_t>(parser), big_endian<std::uint64_t>(parser)};
}

}  // namespace

Crc crc_of(std::string_view bytes) {
    return continued(first_crc, bytes);
}

Crc update_running_crc(Crc running, Crc message) {
    std::string bytes;
    append_big_endian(bytes, message);
    return continued(running, bytes);
}

std::optional<Timestamp> time_of(std::uint64_t time_ms) {
    if (time_ms > milliseconds_of(Timestamp::max())) return std::nullopt;
    return Timestamp{milliseconds{time_ms}};
}

std::uint64_t milliseconds_of(Timestamp time) {
    return std::chrono::floor<milliseconds>(std::max(time, Timestamp{}).time_since_epoch()).count();
}

std::string encode_header(std::string_view name, Timestamp created, std::uint32_t interval_bytes) {
    std::string out{magic};
    append_short_string(out, name.substr(0, utf8_prefix_bytes(name.substr(0, max_name_bytes))));
    append_big_endian(out, milliseconds_of(created));
    append_big_endian(out, interval_bytes);
    out.resize(header_bytes - 1);
    return out + delimiter;
}

std::optional<std::uint32_t> decode_header(std::string_view bytes) {
    if (bytes.size() != header_bytes || bytes.back() != delimiter) return std::nullopt;
    Parser parser{bytes.substr(0, header_bytes - 1)};
    parser.require(parser.bytes(magic.size()) == magic);
    short_string(parser);
    big_endian<std::uint64_t>(parser);
    const auto interval_bytes = big_endian<std::uint32_t>(parser);
    return interval_bytes >= header_bytes ? std::optional{interval_bytes} : std::nullopt;
}

void append_message(std::string& out, const Label& label, std::string_view payload, Crc crc) {
    append_label(out, label);
    append_big_endian(out, static_cast<std::uint32_t>(payload.size()));
    out += payload;
    append_big_endian(out, crc);
    out += delimiter;
}

MessageHead decode_head(std::string_view bytes) {
    Parser parser{bytes};
    return {read_label(parser), big_endian<std::uint32_t>(parser)};
}

Foot decode_foot(std::string_view bytes) {
    Parser parser{bytes};
    return {big_endian<Crc>(parser), take_delimiter(parser)};
}

std::size_t markers_per_beacon(std::uint32_t interval_bytes) {
    return std::min<std::size_t>(255, (interval_bytes - bare_beacon_bytes) / max_marker_bytes) / 2;
}

void append_beacon(std::string& out, const Beacon& beacon) {
    SF_ASSERT(beacon.markers.size() <= UINT8_MAX);
    out += delimiter;
    append_big_endian(out, beacon.left_bytes);
    out += static_cast<char>(beacon.markers.size());
    for (const Marker& marker : beacon.markers) {
        append_label(out, marker.latest);
        append_big_endian(out, marker.running);
    }
    out += delimiter;
}

DecodedBeacon decode_beacon(std::string_view bytes) {
    using Kind = DecodedBeacon::Kind;
    Parser parser{bytes};
    bool is_sound = true;
    const auto expect = [&](bool condition) { is_sound &= condition || !parser.ok(); };
    expect(take_delimiter(parser));
    Beacon beacon{big_endian<std::uint32_t>(parser), {}};
    for (unsigned count = parser.fixed<std::uint8_t>(); count > 0 && parser.ok(); --count) {
        beacon.markers.push_back({read_label(parser), big_endian<Crc>(parser)});
        expect(is_name(beacon.markers.back().latest.key));
    }
    expect(take_delimiter(parser));
    if (!is_sound) return {Kind::malformed};
    if (!parser.ok()) return {Kind::cut_short};
    return {Kind::whole, std::move(beacon), bytes.size() - parser.rest().size()};
}

}  // namespace streamfile::detail::sea
