#pragma once

#include <streamfile/position.hpp>
#include <streamfile/record.hpp>

#include "bindings/python/native/enum_names.hpp"
#include "bindings/python/native/errors.hpp"

#include <chrono>
#include <concepts>
#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

// Turns Python's values into the library's. `name` is always that of the argument, for the message
// of a `TypeError` or an `InvalidArgumentError`. All of this needs the GIL.
namespace streamfile::python {

/// The bytes of a `str` or a `bytes`, without a copy. They stay valid without the GIL.
class Text {
public:
    Text() = default;
    Text(py::handle value, const char* name);

    [[nodiscard]] std::string_view view() const { return view_; }

private:
    py::object owner_;
    std::string_view view_;
};

[[noreturn]] void raise_wrong_type(py::handle value, const char* name, const char* wanted);
std::uint64_t unsigned_from(py::handle value, const char* name, std::uint64_t most);
/// Returns the index of a `str` among `choices`.
std::size_t choice_from(py::handle value, const char* name, std::span<const char* const> choices);

/// Each of these sets `out` from `value`.
void convert(py::handle value, const char* name, bool& out);
void convert(py::handle value, const char* name, int& out);
void convert(py::handle value, const char* name, double& out);
void convert(py::handle value, const char* name, std::string& out);
void convert(py::handle value, const char* name, std::filesystem::path& out);
void convert(py::handle value, const char* name, std::chrono::nanoseconds& out);
void convert(py::handle value, const char* name, Timestamp& out);
void convert(py::handle value, const char* name, Position& out);
void convert(py::handle value, const char* name, Headers& out);

template <std::unsigned_integral T>
void convert(py::handle value, const char* name, T& out) {
    out = static_cast<T>(unsigned_from(value, name, std::numeric_limits<T>::max()));
}

template <class Period>
void convert(py::handle value, const char* name, std::chrono::duration<std::int64_t, Period>& out) {
    std::chrono::nanoseconds exact{};
    convert(value, name, exact);
    out = std::chrono::ceil<std::chrono::duration<std::int64_t, Period>>(exact);
}

template <class Enum>
    requires std::is_enum_v<Enum>
void convert(py::handle value, const char* name, Enum& out) {
    out = static_cast<Enum>(choice_from(value, name, names_of(out)));
}

template <class T>
T from_python(py::handle value, const char* name) {
    if constexpr (std::same_as<T, Position>) {
        Position position = Position::beginning();
        convert(value, name, position);
        return position;
    } else {
        T converted{};
        convert(value, name, converted);
        return converted;
    }
}

template <class T>
std::optional<T> optional_from(py::handle value, const char* name) {
    if (value.is_none()) return std::nullopt;
    return from_python<T>(value, name);
}

/// Keyword arguments, of which those that are `None` leave the library's default alone.
class Options {
public:
    explicit Options(py::dict given) : given_(std::move(given)) {}

    template <class T>
    [[nodiscard]] std::optional<T> get(const char* name) const {
        return optional_from<T>(object(name), name);
    }
    template <class T>
    void read(const char* name, T& out) const {
        out = get<T>(name).value_or(out);
    }
    template <class T>
    void read(const char* name, std::optional<T>& out) const {
        out = get<T>(name);
    }
    /// Raises `KeyError` if the Python side has not passed the argument.
    [[nodiscard]] py::object object(const char* name) const { return given_[name]; }

private:
    py::dict given_;
};

/// A record to append, from the tuple that `_arguments.NewRecord` describes.
class RecordArgument {
public:
    explicit RecordArgument(const py::tuple& given);
    RecordArgument(const RecordArgument&) = delete;
    RecordArgument& operator=(const RecordArgument&) = delete;

    /// It points into this object.
    [[nodiscard]] const NewRecord& view() const { return record_; }

private:
    Text key_;
    Text payload_;
    Text partition_key_;
    Text idempotency_key_;
    Headers headers_;
    NewRecord record_;
};

}  // namespace streamfile::python
