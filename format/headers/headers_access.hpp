#pragma once

#include <streamfile/headers.hpp>

#include "format/bytes/bytes.hpp"

namespace streamfile::detail {

/// Gives the library access to the encoded form of headers. It is the same in memory as in a file:
/// each name and each value is preceded by its length.
struct HeadersAccess {
    static std::string_view encoded(HeadersView headers) { return headers.encoded_; }

    /// Wraps bytes that `encoded` returned, without checking them.
    static HeadersView view(std::string_view encoded) {
        HeadersView headers;
        headers.encoded_ = encoded;
        return headers;
    }

    /// Reads and checks headers from untrusted bytes. If they are malformed, `parser` fails and the
    /// view is empty.
    static HeadersView parse(Parser& parser) {
        const std::string_view encoded = parser.string();
        Parser fields{encoded};
        while (!fields.empty()) {
            fields.string();
            fields.string();
        }
        parser.require(fields.ok());
        return parser.ok() ? view(encoded) : HeadersView{};
    }
};

}  // namespace streamfile::detail
