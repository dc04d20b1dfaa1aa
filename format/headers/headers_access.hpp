#pragma once

#include <streamfile/headers.hpp>

#include "format/bytes/bytes.hpp"

namespace streamfile::detail {

/// Headers are held in memory as they are stored: name and value, each led by its length.
struct HeadersAccess {
    static std::string_view encoded(HeadersView headers) { return headers.encoded_; }

    /// For bytes that came from `encoded`.
    static HeadersView view(std::string_view encoded) {
        HeadersView headers;
        headers.encoded_ = encoded;
        return headers;
    }

    /// For bytes from a file.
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
