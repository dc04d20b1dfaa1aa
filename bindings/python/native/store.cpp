#include "bindings/python/native/store.hpp"

#include "bindings/python/native/callback.hpp"
#include "bindings/python/native/module.hpp"
#include "bindings/python/native/results.hpp"

namespace streamfile::python {
namespace {

/// What Python knows as `_core.Batch`.
class PythonBatch {
public:
    template <class Work>
    auto use(const Work& work) {
        return turns_.take([&] { return work(batch_); });
    }

    void check_process() const { turns_.check_process(); }
    /// Call it without the GIL.
    Result<Committed> commit(Store& store, std::optional<Durability> durability) {
        return turns_.take_without_gil([&] { return store.commit(batch_, durability); });
    }

    void add(const py::tuple& fields) {
        const RecordArgument record{fields};
        use([&](Batch& batch) { batch.add(record.view()); });
    }

    void set(py::handle name, py::handle value, py::handle lifetime) {
        const Text text{name, "name"};
        const Text bytes{value, "value"};
        const auto duration = optional_from<std::chrono::nanoseconds>(lifetime, "lifetime");
        use([&](Batch& batch) {
            return duration ? batch.set(text.view(), bytes.view(), *duration)
                            : batch.set(text.view(), bytes.view());
        });
    }

    void erase(py::handle name) {
        const Text text{name, "name"};
        use([&](Batch& batch) { batch.erase(text.view()); });
    }

    void require(py::handle name, py::handle value) {
        const Text text{name, "name"};
        const auto bytes = optional_from<std::string>(value, "value");
        use([&](Batch& batch) { batch.require(text.view(), bytes); });
    }

private:
    Turns turns_{"the batch"};
    Batch batch_;
};

PythonStore open_store(py::handle path, py::dict options) {
    const auto file = from_python<std::filesystem::path>(path, "path");
    StoreOptions converted = store_options_from(Options{std::move(options)});
    converted.log = python_log();
    return PythonStore{released([&] { return Store::open(file, converted); })};
}

/// `Store.append` is called for each record, so it does without pybind11's dispatch, which would be
/// a tenth of its time. `bound` holds a capsule with the store, and the object that owns that.
PyObject* append_record(PyObject* bound, PyObject* const* arguments, Py_ssize_t count) {
    try {
        if (count != 2 || !PyTuple_Check(arguments[0]))
            throw py::type_error{"append takes a record and a durability"};
        const auto& self = *static_cast<const PythonStore*>(
            PyCapsule_GetPointer(PyTuple_GET_ITEM(bound, 0), nullptr));
        const RecordArgument record{py::reinterpret_borrow<py::tuple>(arguments[0])};
        const auto level = optional_from<Durability>(arguments[1], "durability");
        const auto append = [&](Store& store) { return store.append(record.view(), level); };
        return to_python(self.run(append)).release().ptr();
    } catch (py::error_already_set& error) {
        error.restore();
    } catch (const py::builtin_exception& error) {
        error.set_error();
    } catch (const std::bad_alloc&) {
        PyErr_NoMemory();
    } catch (const std::exception& error) {
        PyErr_SetString(PyExc_RuntimeError, error.what());
    }
    return nullptr;
}

py::object make_appender(const py::object& store) {
    static PyMethodDef definition{
        "append", reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(append_record)),
        METH_FASTCALL, nullptr};
    const py::tuple bound = py::make_tuple(py::capsule{&store.cast<const PythonStore&>()}, store);
    PyObject* const function = PyCFunction_New(&definition, bound.ptr());
    if (function == nullptr) throw py::error_already_set{};
    return py::reinterpret_steal<py::object>(function);
}

py::object commit_batch(const PythonStore& self, PythonBatch& batch, py::handle durability) {
    const auto level = optional_from<Durability>(durability, "durability");
    batch.check_process();
    return to_python(self.run([&](Store& store) { return batch.commit(store, level); }));
}

py::object get_value(const PythonStore& self, py::handle name) {
    const Text text{name, "name"};
    return bytes_or_none(self.run([&](const Store& store) { return store.get(text.view()); }));
}

void close_store(PythonStore& self) {
    if (detail::is_in_log_sink())
        raise(ErrorCode::invalid_argument,
              "a store cannot be closed by a handler of its log lines");
    if (const std::shared_ptr<Store> store = self.take())
        interruptible([&] { return store->close(); });
}

}  // namespace

StoreOptions store_options_from(const Options& given) {
    StoreOptions options;
    given.read("read_only", options.read_only);
    given.read("must_exist", options.must_exist);
    given.read("durability", options.durability);
    given.read("compression", options.compression);
    given.read("io_path", options.io_path);
    given.read("sync_interval", options.sync_interval);
    given.read("lock_timeout", options.lock_timeout);
    given.read("buffer_bytes", options.buffer_bytes);
    given.read("wait_for_space", options.wait_for_space);
    given.read("idempotency_window", options.idempotency_window);
    given.read("mapped", options.mapped);
    return options;
}

void bind_store(py::module_& module) {
    py::class_<PythonBatch>(module, "Batch")
        .def(py::init<>())
        .def("add", &PythonBatch::add)
        .def("set", &PythonBatch::set)
        .def("erase", &PythonBatch::erase)
        .def("require", &PythonBatch::require)
        .def("clear", [](PythonBatch& self) { self.use(std::mem_fn(&Batch::clear)); })
        .def("empty", [](PythonBatch& self) { return self.use(std::mem_fn(&Batch::empty)); })
        .def("size", [](PythonBatch& self) { return self.use(std::mem_fn(&Batch::size)); })
        .def("size_bytes",
             [](PythonBatch& self) { return self.use(std::mem_fn(&Batch::size_bytes)); });

    py::class_<PythonStore>(module, "Store")
        .def(py::init(&open_store))
        .def("appender", make_appender)
        .def("commit", commit_batch)
        .def("get", get_value)
        .def("close", close_store)
        .def("flush", [](const PythonStore& self) { self.run(std::mem_fn(&Store::flush)); })
        .def("health", [](const PythonStore& self) { self.run(std::mem_fn(&Store::health)); })
        .def("mark_end_of_stream",
             [](const PythonStore& self) { self.run(std::mem_fn(&Store::mark_end_of_stream)); })
        .def("io_path", [](const PythonStore& self) {
            return to_python(
                self.run([](Store& store) { return Result<IoPath>{store.io_path()}; }));
        });
}

}  // namespace streamfile::python
