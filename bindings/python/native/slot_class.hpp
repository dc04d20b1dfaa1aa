#pragma once

#include "bindings/python/native/errors.hpp"

#include <structmember.h>
#include <array>

namespace streamfile::python {

/// Makes instances of a Python class with `__slots__`, by filling those in. That is quicker than
/// calling the class, and is for the few that are made for each record. It needs the GIL.
///
/// It never lets go of the class, so it may be `static`.
template <std::size_t Count>
class SlotClass {
public:
    /// `slots` must name all of the class's slots.
    SlotClass(const char* module, const char* name, const std::array<const char*, Count>& slots)
        : type_(from_package(module, name).release()) {
        const py::import_error mismatch{std::string{name} + " does not match the compiled module"};
        if (py::len(type_.attr("__slots__")) != Count) throw mismatch;
        for (std::size_t index = 0; index < Count; ++index) {
            const py::object slot = type_.attr(slots[index]);
            if (!Py_IS_TYPE(slot.ptr(), &PyMemberDescr_Type)) throw mismatch;
            offsets_[index] = reinterpret_cast<PyMemberDescrObject*>(slot.ptr())->d_member->offset;
        }
    }

    /// Takes a value for each slot.
    py::object operator()(const std::array<py::handle, Count>& values) const {
        auto* const type = reinterpret_cast<PyTypeObject*>(type_.ptr());
        auto object = py::reinterpret_steal<py::object>(type->tp_alloc(type, 0));
        if (!object) throw py::error_already_set{};
        for (std::size_t index = 0; index < Count; ++index) {
            char* const place = reinterpret_cast<char*>(object.ptr()) + offsets_[index];
            *reinterpret_cast<PyObject**>(place) = values[index].inc_ref().ptr();
        }
        return object;
    }

private:
    py::handle type_;
    /// Where each slot lies in an instance.
    std::array<Py_ssize_t, Count> offsets_{};
};

}  // namespace streamfile::python
