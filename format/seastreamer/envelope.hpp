#pragma once

#include <streamfile/limits.hpp>
#include <streamfile/record.hpp>

#include "format/bytes/bytes.hpp"

#include <string>

// The envelope of the RustStream framework, which packs a record's headers and payload into one
// payload. See docs/format-seastreamer.md.
namespace streamfile::detail {

/// The size limit of an enveloped payload. A longer one cannot hold a record that is within the
/// limits.
inline constexpr std::size_t max_envelope_bytes =
    (limits::payload_bytes + 2 * limits::header_bytes) / 3 * 4;

/// Where a payload is written: to a SeaStreamer file, or to a line on a pipe.
enum class Carrier : std::uint8_t { file, pipe };

/// Appends the record's payload. It is wrapped in an envelope if the carrier would otherwise lose
/// or change any part of the record.
void append_enveloped(std::string& out, const Record& record, Carrier carrier);

class EnvelopeOpener {
public:
    /// If the record's payload is a well-formed envelope, sets the record's payload, headers and
    /// partition key from the envelope's contents. The new views last until the next call.
    void open(Record& record);

private:
    void read_text_block(std::string_view block);
    bool read_binary_block(std::string_view block);
    void add(Header header);

    std::string bytes_;
    Buffer headers_;
    /// The last header that was added, and its offset in `headers_`. If it turns out to carry the
    /// partition key, `open` removes it from the headers.
    Header last_;
    std::size_t last_offset_ = 0;
};

}  // namespace streamfile::detail
