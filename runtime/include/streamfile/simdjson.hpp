#pragma once

/// @file
/// A decoder for JSON payloads that uses simdjson.

#include <streamfile/codec.hpp>

#include <simdjson.h>
#include <string>
#include <string_view>

namespace streamfile {

/// Decodes a JSON object with simdjson's On Demand parser. It calls a function that you declare in
/// the namespace of `T`:
///
///     void from_simdjson(simdjson::ondemand::object object, Order& order) {
///         order.id = object["id"];
///     }
///
/// Values that the function does not ask for are not fully validated. String views that it takes
/// last until the same thread decodes again, so do not keep them in a batch or a token. Link with
/// simdjson.
template <std::default_initializable T>
struct Simdjson {
    /// Parses the payload, and returns the `T` that `from_simdjson` has filled in.
    static Result<T> decode(std::string_view payload) {
        if (auto nesting = detail::check_nesting(detail::Notation::json, payload); !nesting) {
            return tl::unexpected(std::move(nesting).error());
        }
        thread_local simdjson::ondemand::parser parser;
        thread_local std::string padded;
        padded.assign(payload).append(simdjson::SIMDJSON_PADDING, ' ');
        try {
            simdjson::ondemand::document document =
                parser.iterate(padded.data(), payload.size(), padded.size());
            T value{};
            from_simdjson(document.get_object().value(), value);
            return value;
        } catch (const simdjson::simdjson_error& error) {
            return tl::unexpected(Error{ErrorCode::invalid_argument, error.what()});
        }
    }
};

}  // namespace streamfile
