#pragma once

#include "format/bytes/bytes.hpp"

#include <boost/endian/conversion.hpp>
#include <string>

// Writes and reads big-endian integers, which SeaStreamer files and envelopes use. See
// docs/format-seastreamer.md.
namespace streamfile::detail {

template <std::unsigned_integral T>
void append_big_endian(std::string& out, T value) {
    const T stored = boost::endian::native_to_big(value);
    out.append(reinterpret_cast<const char*>(&stored), sizeof stored);
}

template <std::unsigned_integral T>
T big_endian(Parser& parser) {
    return boost::endian::big_to_native(parser.fixed<T>());
}

}  // namespace streamfile::detail
