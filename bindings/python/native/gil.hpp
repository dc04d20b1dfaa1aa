#pragma once

#include <pybind11/pybind11.h>

#include <cstdint>
#include <initializer_list>
#include <span>

// Giving up and taking Python's global interpreter lock, the GIL.
//
// Two rules keep the binding free of deadlocks and crashes.
// - The library may call into Python, to log, while it holds its own locks. So a thread releases
//   the GIL before any call of the library that takes one of those.
// - Once Python has begun to exit, it ends every other thread that asks for the GIL, by unwinding
//   its stack. C++ code does not survive that. So only this file takes the GIL or calls Python
//   code, and it puts such a thread to sleep for good instead.
namespace streamfile::python {

namespace py = pybind11;

/// Releases the GIL while it lives.
class WithoutGil {
public:
    WithoutGil();
    WithoutGil(const WithoutGil&) = delete;
    WithoutGil& operator=(const WithoutGil&) = delete;
    ~WithoutGil();
};

template <class Work>
auto without_gil(const Work& work) {
    const WithoutGil released;
    return work();
}

/// Takes the GIL while it lives, for a callback of the library on any thread. A thread of the
/// library keeps its Python state until it ends, so `threading.local` works in handlers.
class WithGil {
public:
    WithGil();
    WithGil(const WithGil&) = delete;
    WithGil& operator=(const WithGil&) = delete;
    ~WithGil();

    /// False if Python is exiting. The caller must then not touch any Python object.
    explicit operator bool() const { return way_ != Way::refused; }

private:
    enum class Way : std::uint8_t { refused, had_it, came_back, visited };
    Way way_ = Way::refused;
};

/// Whether the library has called Python on this thread, and that call has not returned.
bool is_in_callback();

/// Keeps the library's threads out of Python from now on, and waits briefly for those that are in.
void begin_exit();
bool is_exiting();

/// Calls a Python function. The last arguments are passed under the names in the tuple `keywords`.
py::object call(py::handle function, std::span<const py::handle> arguments, py::handle keywords);

inline py::object call(py::handle function, std::initializer_list<py::handle> arguments) {
    return call(function, {arguments.begin(), arguments.size()}, {});
}

/// Passes an exception that has no caller to go to on to `sys.unraisablehook`.
void report_unraisable(py::error_already_set& error);

}  // namespace streamfile::python
