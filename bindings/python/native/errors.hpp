#pragma once

#include <streamfile/error.hpp>

#include "bindings/python/native/gil.hpp"

#include <string>
#include <type_traits>
#include <utility>

// Turns the library's errors into Python's exceptions. All of this needs the GIL.
namespace streamfile::python {

/// Returns something that a Python module of the package defines. `module` is, for example,
/// "_errors".
py::object from_package(const char* module, const char* name);

/// Returns an instance of the subclass of `streamfile.Error` that stands for the code.
py::object to_python(const Error& error);

[[noreturn]] void raise(py::handle exception);
[[noreturn]] void raise(ErrorCode code, std::string message);

template <class T>
T value_or_raise(Result<T> result) {
    if (!result) raise(to_python(result.error()));
    if constexpr (!std::is_void_v<T>) return *std::move(result);
}

}  // namespace streamfile::python
