#pragma once

/// @file
/// JSON, CBOR and MessagePack codecs for any type that nlohmann-json can convert. A program that
/// includes this header gets streamfile::Json as the default codec for every type except strings.

#include <streamfile/codec.hpp>

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace streamfile {

namespace detail {

template <class T, Notation Format>
struct NlohmannCodec {
    static Result<T> decode(std::string_view payload) {
        if (auto nesting = check_nesting(Format, payload); !nesting) {
            return tl::unexpected(std::move(nesting).error());
        }
        try {
            if constexpr (Format == Notation::json) {
                return nlohmann::json::parse(payload).get<T>();
            } else if constexpr (Format == Notation::cbor) {
                return nlohmann::json::from_cbor(payload).get<T>();
            } else {
                return nlohmann::json::from_msgpack(payload).get<T>();
            }
        } catch (const nlohmann::json::exception& exception) {
            return tl::unexpected(Error{ErrorCode::invalid_argument, exception.what()});
        }
    }

    static Result<std::string> encode(const T& value) {
        try {
            const nlohmann::json& document = value;
            std::string payload;
            if constexpr (Format == Notation::json) {
                payload = document.dump();
            } else if constexpr (Format == Notation::cbor) {
                nlohmann::json::to_cbor(document, payload);
            } else {
                nlohmann::json::to_msgpack(document, payload);
            }
            if (auto nesting = check_nesting(Format, payload); !nesting) {
                return tl::unexpected(std::move(nesting).error());
            }
            return payload;
        } catch (const nlohmann::json::exception& exception) {
            return tl::unexpected(Error{ErrorCode::invalid_argument, exception.what()});
        }
    }
};

}  // namespace detail

/// The codec for JSON. It is thread-safe. It fails with `invalid_argument`, or with
/// `limit_exceeded` for nesting deeper than `limits::json_depth`.
template <class T>
using Json = detail::NlohmannCodec<T, detail::Notation::json>;
/// The codec for CBOR. It is thread-safe, and fails as `Json` does.
template <class T>
using Cbor = detail::NlohmannCodec<T, detail::Notation::cbor>;
/// The codec for MessagePack. It is thread-safe, and fails as `Json` does.
template <class T>
using MessagePack = detail::NlohmannCodec<T, detail::Notation::message_pack>;

/// @cond
template <class T>
    requires(!detail::Text<T>)
struct detail::FallbackCodec<T> : Json<T> {};
/// @endcond

}  // namespace streamfile
