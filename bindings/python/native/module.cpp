#include "bindings/python/native/module.hpp"

#include "bindings/python/native/calls.hpp"

PYBIND11_MODULE(_core, module) {
    using namespace streamfile::python;
    module.doc() = "The compiled part of streamfile. It is private: import streamfile instead.";
    module.attr("version") = STREAMFILE_VERSION;
    module.def("begin_exit", begin_exit);
    module.def("is_needed_for_signals", is_needed_for_signals);
    py::class_<Interrupter>(module, "Interrupter")
        .def(py::init<>())
        .def("interrupt", &Interrupter::interrupt)
        .def("is_interrupted", &Interrupter::is_interrupted)
        .def("enter", &Interrupter::enter)
        .def("leave", &Interrupter::leave);
    bind_store(module);
    bind_streams(module);
    bind_context(module);
    bind_app(module);
    bind_test_app(module);
    bind_operations(module);
}
