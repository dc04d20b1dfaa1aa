#pragma once

#include <streamfile/limits.hpp>
#include <streamfile/record.hpp>

#include "format/bytes/bytes.hpp"

#include <string>

// RustStream's envelope, which puts headers into a payload. See docs/format-seastreamer.md.
namespace streamfile::detail {

/// No longer payload, wrapped or not, holds a record that is within the limits.
inline constexpr std::size_t max_envelope_bytes =
    (limits::payload_bytes + 2 * limits::header_bytes) / 3 * 4;

enum class Carrier : std::uint8_t { file, pipe };

/// Appends the record's payload, in an envelope if the carrier would otherwise lose anything.
void append_enveloped(std::string& out, const Record& record, Carrier carrier);

class EnvelopeOpener {
public:
    /// If the payload is a well-formed envelope, replaces it, the headers and the partition key
    /// with what that holds. The new views last until the next call.
    void open(Record& record);

private:
    void read_text_block(std::string_view block);
    bool read_binary_block(std::string_view block);
    void add(Header header);

    std::string bytes_;
    Buffer headers_;
    Header last_;
    std::size_t last_offset_ = 0;
};

}  // namespace streamfile::detail
