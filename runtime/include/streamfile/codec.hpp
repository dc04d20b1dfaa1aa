#pragma once

/// @file
/// Codecs, which turn payloads into C++ values and back.

#include <streamfile/error.hpp>
#include <streamfile/export.hpp>

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace streamfile {

/// Turns a payload into a `T`. An error or an exception makes the message undecodable. Workers
/// share one decoder, and call it at the same time.
template <class Codec, class T>
concept Decoder = requires(const Codec& codec, std::string_view payload) {
    { codec.decode(payload) } -> std::same_as<Result<T>>;
};

/// Turns a `T` into a payload. `encode` returns a `Result` that holds either a `std::string` or a
/// view into the value that it was given.
template <class Codec, class T>
concept Encoder = requires(const Codec& codec, const T& value) {
    { codec.encode(value).error() } -> std::convertible_to<Error>;
    { *codec.encode(value) } -> std::convertible_to<std::string_view>;
};

/// The codec that leaves a payload as it is. `T` is `std::string_view`, or `std::string` for a
/// copy.
template <class T = std::string_view>
struct Raw {
    /// Returns the payload as a `T`.
    static Result<T> decode(std::string_view payload) { return T{payload}; }
    /// Returns a view of the value, without copying it.
    static Result<std::string_view> encode(std::string_view value) { return value; }
};

namespace detail {

template <class T>
concept Text = std::same_as<T, std::string> || std::same_as<T, std::string_view> ||
               std::same_as<std::decay_t<T>, char*> || std::same_as<std::decay_t<T>, const char*>;

enum class Notation : std::uint8_t { json, cbor, message_pack };

/// Fails if the payload is nested deeper than `limits::json_depth`. Call it before parsing, so that
/// a recursive parser cannot overflow the stack.
[[nodiscard]] STREAMFILE_API Result<void> check_nesting(Notation notation,
                                                        std::string_view payload);

/// The base of `DefaultCodec`. Unless it is specialised, using it is a compile error.
/// <streamfile/json.hpp> makes JSON the default by specialising this template rather than
/// `DefaultCodec`, which leaves users free to specialise `DefaultCodec` for their own types.
template <class T>
struct FallbackCodec {
    static Result<T> decode(std::string_view /*payload*/) { return missing(); }
    static Result<std::string> encode(const T& /*value*/) { return missing(); }

private:
    static tl::unexpected<Error> missing() {
        static_assert(!std::is_same_v<T, T>,
                      "this type has no codec: include <streamfile/json.hpp>, pass a codec, or "
                      "specialise DefaultCodec");
        return tl::unexpected(Error{});
    }
};

}  // namespace detail

/// The codec that is used for `T` when a call names none. It is `Raw` for strings, and `Json` for
/// other types once <streamfile/json.hpp> is included. Specialise it to choose another codec for a
/// type of your own.
template <class T>
struct DefaultCodec /** @cond */ : detail::FallbackCodec<T> /** @endcond */ {};

/// The default codec for strings, which is `Raw`.
template <detail::Text T>
struct DefaultCodec<T> : Raw<std::conditional_t<std::is_class_v<T>, T, std::string_view>> {};

}  // namespace streamfile
