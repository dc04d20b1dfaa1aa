#pragma once

#include "format/errors/try.hpp"
#include "format/text/name.hpp"

#include <streamfile/limits.hpp>

#include <simdjson.h>
#include <algorithm>
#include <optional>
#include <string>

// Reads a line that holds one JSON object. It uses simdjson's On-Demand interface, which gives the
// original text of a value, so a payload keeps every digit of its numbers. That interface validates
// only the values that are read, so every value has to be read or passed to `walk`. A syntax error
// throws, and `JsonLine::read` catches it. Everything is inline, for speed.
namespace streamfile::tools {

namespace json = simdjson::ondemand;
using json::json_type;

inline bool is_null(json::value value) {
    if (value.type().value() != json_type::null) return false;
    if (!value.is_null().value()) throw simdjson::simdjson_error{simdjson::N_ATOM_ERROR};
    return true;
}

/// Reads a value and everything in it, only in order to validate it.
inline Result<void> walk(json::value value, std::size_t depth) {
    const json_type type = value.type();
    if ((type == json_type::array || type == json_type::object) && depth == limits::json_depth) {
        return detail::fail(ErrorCode::limit_exceeded, "JSON is nested deeper than the limit of {}",
                            limits::json_depth);
    }
    switch (type) {
        case json_type::array:
            for (json::value element : value.get_array()) SF_TRY(walk(element, depth + 1));
            break;
        case json_type::object:
            for (json::field field : value.get_object()) {
                field.unescaped_key().value();
                SF_TRY(walk(field.value(), depth + 1));
            }
            break;
        case json_type::string:
            value.get_string().value();
            break;
        case json_type::number:
            value.get_double().value();
            break;
        case json_type::boolean:
            value.get_bool().value();
            break;
        case json_type::null:
            is_null(value);
            break;
        default:
            // For an invalid token, simdjson 4 returns the type `unknown` where earlier releases
            // throw. Throw here, so that all releases behave alike.
            throw simdjson::simdjson_error{simdjson::TAPE_ERROR};
    }
    return {};
}

/// Returns a string's contents, or the JSON text of any other value.
inline Result<std::string_view> text_of(json::value value) {
    if (value.type().value() == json_type::string) return value.get_string().value();
    const char* const start = value.raw_json_token().data();
    SF_TRY(walk(value, 0));
    const std::string_view text{start, value.current_location().value()};
    return text.substr(0, text.find_last_not_of(" \t\r") + 1);
}

inline Result<std::string_view> string_of(json::value value, std::string_view field) {
    if (value.type().value() == json_type::string) return value.get_string().value();
    return detail::fail(ErrorCode::invalid_argument, "\"{}\" takes a string, not {}", field,
                        detail::quoted(SF_TRY(text_of(value))));
}

template <class T, class Value>
Result<void> set_once(std::optional<T>& target, Result<Value> value, std::string_view what) {
    if (target) return detail::fail(ErrorCode::invalid_argument, "there is more than one {}", what);
    target.emplace(SF_TRY(std::move(value)));
    return {};
}

/// Replaces each byte that is not ASCII with an underscore.
inline void mask_to_ascii(std::string& bytes) {
    for (char& byte : bytes) byte = static_cast<unsigned char>(byte) < 0x80 ? byte : '_';
}

/// What the strings of a line may hold.
enum class JsonStrings : std::uint8_t { utf8, any_bytes };

class JsonLine {
public:
    /// `format` is the name of the input format, for error messages.
    JsonLine(std::string_view format, JsonStrings strings) : format_(format), strings_(strings) {}

    /// Calls `read_field(name, value)` for each field. That function must read the whole value, or
    /// pass it to `walk`.
    template <class ReadField>
    Result<void> read(std::string_view line, const ReadField& read_field) {
        constexpr ErrorCode invalid = ErrorCode::invalid_argument;
        try {
            json::document document = index(line);
            if (document.type().value() != json_type::object) {
                return detail::fail(
                    invalid, "not a JSON object: {} has one whole object on each line", format_);
            }
            for (json::field field : document.get_object()) {
                const std::string_view name = field.unescaped_key();
                SF_TRY(read_field(name, field.value()));
            }
            if (document.current_location().error() != simdjson::OUT_OF_BOUNDS) {
                return detail::fail(invalid,
                                    "more follows the JSON object: {} has one object on each line",
                                    format_);
            }
            return {};
        } catch (const simdjson::simdjson_error& error) {
            std::string_view cause = error.what();
            if (cause.ends_with('.')) cause.remove_suffix(1);
            return detail::fail(invalid, "not one whole object of valid JSON ({})", cause);
        }
    }

private:
    json::document index(std::string_view line) {
        padded_.reserve(line.size() + simdjson::SIMDJSON_PADDING);
        padded_.assign(line).append(simdjson::SIMDJSON_PADDING, ' ');
        // simdjson checks for valid UTF-8 only in `iterate`, which finds the structure of the JSON.
        // It reads the contents of strings later, from the same buffer. So to accept any bytes,
        // replace the non-ASCII ones while `iterate` runs, and then put the real bytes back.
        if (strings_ == JsonStrings::any_bytes) mask_to_ascii(padded_);
        json::document document = parser_.iterate(padded_.data(), line.size(), padded_.size());
        if (strings_ == JsonStrings::any_bytes) line.copy(padded_.data(), line.size());
        return document;
    }

    std::string_view format_;
    JsonStrings strings_;
    json::parser parser_;
    std::string padded_;
};

}  // namespace streamfile::tools
