#pragma once

#include <streamfile/record.hpp>

#include "format/bytes/bytes.hpp"

#include <optional>
#include <string>
#include <vector>

// The structures of a SeaStreamer file, version 1. See docs/format-seastreamer.md.
namespace streamfile::detail::sea {

inline constexpr std::string_view magic = "\x53\x73\x01";
inline constexpr char delimiter = '\x0D';
inline constexpr std::uint32_t version = 1;
inline constexpr std::size_t header_bytes = 128;
inline constexpr std::uint32_t default_interval_bytes = std::uint32_t{1} << 20;

/// Messages under these keys are not user data.
inline constexpr std::string_view internal_key = "SEA_STREAMER_INTERNAL";
inline constexpr std::string_view ruststream_key = "ruststream-internal";
inline constexpr std::string_view end_mark = "EOS";

inline bool is_reserved(std::string_view key) {
    return key == internal_key || key == ruststream_key;
}

using Crc = std::uint16_t;
inline constexpr Crc first_crc = 0xFFFF;

Crc crc_of(std::string_view bytes);
/// Returns a key's running CRC, updated with the CRC of one more message.
Crc update_running_crc(Crc running, Crc message);

/// Converts milliseconds since 1970. Returns nothing if a `Timestamp` cannot hold the time.
std::optional<Timestamp> time_of(std::uint64_t time_ms);
/// Converts to milliseconds since 1970, rounded down. Returns 0 for a time before 1970.
std::uint64_t milliseconds_of(Timestamp time);

/// The fields that start both a message and a beacon's summary of a key (`Marker`).
struct Label {
    std::string key;
    std::uint64_t shard = 0;
    Sequence sequence = 0;
    std::uint64_t time_ms = 0;
};

/// A beacon's summary of one key: the label of its latest message, and its running CRC.
struct Marker {
    Label latest;
    Crc running = first_crc;
};

/// A point from which a reader can find the start of the next message. Beacons lie at every
/// multiple of an interval that the file's header gives, even in the middle of a message.
struct Beacon {
    /// How many bytes of the interrupted message follow the beacon.
    std::uint32_t left_bytes = 0;
    std::vector<Marker> markers;
};

/// Returns the file's header. A name that does not fit is truncated.
std::string encode_header(std::string_view name, Timestamp created, std::uint32_t interval_bytes);
/// Returns the interval between beacons, or nothing if the header is malformed.
std::optional<std::uint32_t> decode_header(std::string_view bytes);

/// The fields before a message's payload.
struct MessageHead {
    Label label;
    std::uint32_t payload_bytes = 0;
};
/// Returns the size of a `MessageHead` from its first byte, which is the length of the key.
constexpr std::size_t head_bytes(char first) {
    return 1 + static_cast<unsigned char>(first) + 28;
}

/// The fields after a message's payload.
struct Foot {
    Crc crc = 0;
    bool is_delimited = false;
};
inline constexpr std::size_t foot_bytes = 3;

void append_message(std::string& out, const Label& label, std::string_view payload, Crc crc);
MessageHead decode_head(std::string_view bytes);
Foot decode_foot(std::string_view bytes);

/// The size of a beacon with no markers.
inline constexpr std::size_t bare_beacon_bytes = 7;
inline constexpr std::size_t max_marker_bytes = 282;
inline constexpr std::size_t max_beacon_bytes = bare_beacon_bytes + 255 * max_marker_bytes;
/// How many markers a writer puts into one beacon.
std::size_t markers_per_beacon(std::uint32_t interval_bytes);

void append_beacon(std::string& out, const Beacon& beacon);

struct DecodedBeacon {
    enum class Kind : std::uint8_t { whole, cut_short, malformed };
    Kind kind = Kind::malformed;
    Beacon beacon = {};
    std::size_t size_bytes = 0;
};
/// Decodes the beacon at the start of `bytes`.
DecodedBeacon decode_beacon(std::string_view bytes);

}  // namespace streamfile::detail::sea
