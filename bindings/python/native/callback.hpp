#pragma once

#include <streamfile/inspect.hpp>
#include <streamfile/logging.hpp>

#include "bindings/python/native/results.hpp"
#include "engine/io/descriptor.hpp"

#include <unistd.h>
#include <memory>

namespace streamfile::python {

/// A Python function that the library may copy, call and destroy on any thread.
///
/// It holds only a weak reference, so the Python side keeps the function alive. A strong one would
/// hide the cycle from an app through its handler back to the app from the garbage collector.
class Callback {
public:
    /// Needs the GIL.
    explicit Callback(py::handle function);

    /// Takes the GIL, and returns `work(function)`. Returns `otherwise` if the function is gone, if
    /// Python is exiting, or if `work` raises an exception, which then goes to
    /// `sys.unraisablehook`.
    template <class T, class Work>
    T run(T otherwise, const Work& work) const {
        const WithGil gil;
        if (!gil) return otherwise;
        const detail::ProcessStamp process;
        try {
            const py::object function = call(*reference_, {});
            if (!function.is_none()) otherwise = work(function);
        } catch (py::error_already_set& error) {
            report_unraisable(error);
        }
        // The function has forked, and this is the child, which has no library to return to.
        if (!process.is_current()) _exit(0);
        return otherwise;
    }

    /// Calls the function with these values, and ignores what it returns.
    template <class... Values>
    void operator()(const Values&... values) const {
        run(false,
            [&](py::handle function) { return bool{call(function, {to_python(values)...})}; });
    }

private:
    std::shared_ptr<py::object> reference_;
};

/// Returns a `std::function` that calls `function`, or an empty one for `None`.
template <class Function>
Function optional_callback(py::handle function) {
    return function.is_none() ? Function{} : Function{Callback{function}};
}

/// Returns the sink that passes log lines to Python's `logging` module.
LogSink python_log();

}  // namespace streamfile::python
