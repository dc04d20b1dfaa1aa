#include "bindings/python/native/arguments.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>
#include <cmath>

namespace streamfile::python {
namespace {

/// Calls a function of `_arguments.py`, which knows the types of Python's standard library.
py::object normalised(const char* function, py::handle value, const char* name) {
    return call(from_package("_arguments", function), {value, py::str{name}});
}

py::object steal_or_raise(PyObject* object) {
    if (object == nullptr) throw py::error_already_set{};
    return py::reinterpret_steal<py::object>(object);
}

template <class Integer>
Integer integer_from(py::handle value, const char* name, Integer least, Integer most) {
    if (!PyLong_Check(value.ptr()) || PyBool_Check(value.ptr()))
        raise_wrong_type(value, name, "an int");
    Integer number{};
    if constexpr (std::is_signed_v<Integer>) {
        number = PyLong_AsLongLong(value.ptr());
    } else {
        number = PyLong_AsUnsignedLongLong(value.ptr());
    }
    if (PyErr_Occurred() == nullptr && number >= least && number <= most) return number;
    PyErr_Clear();
    raise(ErrorCode::invalid_argument, fmt::format("{} must be from {} to {}", name, least, most));
}

}  // namespace

Text::Text(py::handle value, const char* name) : owner_(py::reinterpret_borrow<py::object>(value)) {
    if (PyUnicode_Check(value.ptr())) {
        Py_ssize_t size = 0;
        if (const char* const text = PyUnicode_AsUTF8AndSize(value.ptr(), &size)) {
            view_ = {text, static_cast<std::size_t>(size)};
            return;
        }
        // The text may have come from bytes that are not UTF-8, and then turns back into them.
        PyErr_Clear();
        owner_ = steal_or_raise(PyUnicode_AsEncodedString(value.ptr(), "utf-8", "surrogateescape"));
    }
    if (!PyBytes_Check(owner_.ptr())) raise_wrong_type(value, name, "a str or bytes");
    view_ = {PyBytes_AS_STRING(owner_.ptr()),
             static_cast<std::size_t>(PyBytes_GET_SIZE(owner_.ptr()))};
}

void raise_wrong_type(py::handle value, const char* name, const char* wanted) {
    throw py::type_error{
        fmt::format("{} must be {}, not {}", name, wanted, Py_TYPE(value.ptr())->tp_name)};
}

std::uint64_t unsigned_from(py::handle value, const char* name, std::uint64_t most) {
    return integer_from<std::uint64_t>(value, name, 0, most);
}

std::size_t choice_from(py::handle value, const char* name, std::span<const char* const> choices) {
    if (!PyUnicode_Check(value.ptr())) raise_wrong_type(value, name, "a str");
    const auto found = std::ranges::find(choices, Text{value, name}.view());
    if (found != choices.end()) return static_cast<std::size_t>(found - choices.begin());
    raise(ErrorCode::invalid_argument,
          fmt::format("{} must be one of '{}'", name, fmt::join(choices, "', '")));
}

void convert(py::handle value, const char* name, bool& out) {
    if (!PyBool_Check(value.ptr())) raise_wrong_type(value, name, "True or False");
    out = value.ptr() == Py_True;
}

void convert(py::handle value, const char* name, int& out) {
    using Limits = std::numeric_limits<int>;
    out = static_cast<int>(integer_from<std::int64_t>(value, name, Limits::min(), Limits::max()));
}

void convert(py::handle value, const char* name, double& out) {
    if (!PyFloat_Check(value.ptr()) && !PyLong_Check(value.ptr()))
        raise_wrong_type(value, name, "a number");
    out = PyFloat_AsDouble(value.ptr());
    if (PyErr_Occurred() != nullptr) throw py::error_already_set{};
}

void convert(py::handle value, const char* name, std::string& out) {
    out = Text{value, name}.view();
}

void convert(py::handle value, const char* name, std::filesystem::path& out) {
    out = Text{normalised("path_bytes", value, name), name}.view();
}

void convert(py::handle value, const char* name, std::chrono::nanoseconds& out) {
    const auto seconds = from_python<double>(normalised("seconds", value, name), name);
    // Plain rounding up would turn some exact durations, such as 0.07 s, into a nanosecond more.
    out = detail::saturated(std::chrono::duration<double, std::nano>{std::round(seconds * 1e9)});
}

void convert(py::handle value, const char* name, Timestamp& out) {
    out = Timestamp{
        std::chrono::nanoseconds{normalised("nanoseconds", value, name).cast<std::int64_t>()}};
}

void convert(py::handle value, const char* name, Position& out) {
    if (PyUnicode_Check(value.ptr())) {
        constexpr std::array ends{"beginning", "end"};
        out = choice_from(value, name, ends) == 0 ? Position::beginning() : Position::end();
    } else if (PyLong_Check(value.ptr())) {
        constexpr std::int64_t most = std::numeric_limits<std::int64_t>::max();
        const auto number = integer_from<std::int64_t>(value, name, -most, most);
        out = number < 0 ? Position::last(-number) : Position::sequence(number);
    } else {
        out = Position::time(from_python<Timestamp>(value, name));
    }
}

void convert(py::handle value, const char* name, Headers& out) {
    const py::list texts = normalised("names_and_values", value, name);
    for (std::size_t index = 0; index + 1 < texts.size(); index += 2) {
        const Text header{texts[index], "a header's name"};
        out.add(header.view(), Text{texts[index + 1], "a header's value"}.view());
    }
}

RecordArgument::RecordArgument(const py::tuple& given) {
    std::array<py::handle, 8> fields;
    if (given.size() != fields.size()) throw py::type_error{"a new record has eight fields"};
    std::copy(given.begin(), given.end(), fields.begin());
    const auto& [key, payload, headers, partition_key, timestamp, idempotency_key, expected_last,
                 deliver_at] = fields;
    key_ = {key, "key"};
    payload_ = {payload, "payload"};
    if (!headers.is_none()) convert(headers, "headers", headers_);
    if (!partition_key.is_none()) partition_key_ = {partition_key, "partition_key"};
    if (!idempotency_key.is_none()) idempotency_key_ = {idempotency_key, "idempotency_key"};
    record_ = {key_.view(),
               payload_.view(),
               headers_,
               partition_key_.view(),
               optional_from<Timestamp>(timestamp, "timestamp"),
               idempotency_key_.view(),
               optional_from<Sequence>(expected_last, "expected_last"),
               optional_from<Timestamp>(deliver_at, "deliver_at")};
}

}  // namespace streamfile::python
