#pragma once

#include "bindings/python/native/gil.hpp"

// Each of these adds one part of the interface that `_core.pyi` describes.
namespace streamfile::python {

void bind_store(py::module_& module);
void bind_streams(py::module_& module);
void bind_context(py::module_& module);
void bind_app(py::module_& module);
void bind_test_app(py::module_& module);
void bind_operations(py::module_& module);

}  // namespace streamfile::python
