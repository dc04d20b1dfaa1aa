#include "bindings/python/native/errors.hpp"

namespace streamfile::python {

py::object from_package(const char* module, const char* name) {
    // The package has imported the module already, so this runs no Python code.
    const py::str full_name{std::string{"streamfile."} + module};
    PyObject* const found = PyDict_GetItemWithError(PyImport_GetModuleDict(), full_name.ptr());
    if (found == nullptr) throw py::import_error{"streamfile is no longer imported"};
    return py::handle{found}.attr(name);
}

py::object to_python(const Error& error) {
    return call(from_package("_errors", "from_code"),
                {py::int_{static_cast<int>(error.code)}, py::bytes{error.message}});
}

void raise(py::handle exception) {
    PyErr_SetObject(py::type::handle_of(exception).ptr(), exception.ptr());
    throw py::error_already_set{};
}

void raise(ErrorCode code, std::string message) {
    raise(to_python(Error{code, std::move(message)}));
}

}  // namespace streamfile::python
