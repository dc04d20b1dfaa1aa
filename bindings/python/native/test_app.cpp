#include <streamfile/test_app.hpp>

#include "bindings/python/native/app.hpp"
#include "bindings/python/native/callback.hpp"
#include "bindings/python/native/module.hpp"
#include "bindings/python/native/store.hpp"
#include "format/errors/on_exit.hpp"

#include <thread>

namespace streamfile::python {
namespace {

/// What Python knows as `_core.TestApp`.
class PythonTestApp {
public:
    PythonTestApp(PythonApp app, TestApp test)
        : app_(std::move(app)), test_("the TestApp", std::move(test)) {}

    /// Returns the value of `work(test)`, which runs without the GIL. The handlers that it runs may
    /// call this again, but other threads may not.
    template <class Work>
    auto run(const Work& work) {
        const std::shared_ptr<TestApp> test = test_.get();
        if (user_ != std::thread::id{} && user_ != std::this_thread::get_id())
            raise(ErrorCode::invalid_argument, "another thread is using the TestApp");
        const detail::OnExit leave{
            [this, outer = std::exchange(user_, std::this_thread::get_id())] { user_ = outer; }};
        return released([&] { return work(*test); });
    }

    void close() { test_.take(); }

private:
    PythonApp app_;
    Owned<TestApp> test_;
    /// The thread that is in `run`. The GIL guards it.
    std::thread::id user_;
};

std::unique_ptr<PythonTestApp> start_test(const PythonApp& python_app, bool is_live,
                                          py::handle max_deliveries, const py::tuple& records,
                                          const py::tuple& values) {
    TestAppOptions options;
    options.max_deliveries = optional_from<std::size_t>(max_deliveries, "max_deliveries")
                                 .value_or(options.max_deliveries);
    for (const py::handle fields : records) {
        const RecordArgument given{fields.cast<py::tuple>()};
        const NewRecord& record = given.view();
        options.records.push_back({std::string{record.key}, std::string{record.payload},
                                   record.headers, std::string{record.partition_key},
                                   record.timestamp});
    }
    for (const py::handle pair : values) {
        const auto parts = pair.cast<py::tuple>();
        const auto name = from_python<std::string>(parts[0], "a value's name");
        options.values[name] = from_python<std::string>(parts[1], "a value");
    }
    const std::shared_ptr<App> app = python_app.get();
    TestApp test = released([&] {
        return is_live ? TestApp::start_live(*app, options) : TestApp::start(*app, options);
    });
    return std::make_unique<PythonTestApp>(python_app, std::move(test));
}

const Broker* broker_or_null(const PythonBroker* broker) {
    return broker == nullptr ? nullptr : &broker->get();
}

void publish_in_test(PythonTestApp& self, const py::tuple& fields, const PythonBroker* to) {
    const RecordArgument record{fields};
    self.run([&, broker = broker_or_null(to)](TestApp& test) {
        return broker == nullptr ? test.publish(record.view())
                                 : test.publish(*broker, record.view());
    });
}

void advance_test(PythonTestApp& self, py::handle duration) {
    const auto time = from_python<std::chrono::nanoseconds>(duration, "duration");
    self.run([&](TestApp& test) { return test.advance(time); });
}

py::object deliveries_in_test(PythonTestApp& self, py::handle key) {
    const Text text{key, "key"};
    return to_python(self.run([&](const TestApp& test) {
        return Result<std::vector<TestDelivery>>{test.deliveries(text.view())};
    }));
}

py::object published_in_test(PythonTestApp& self, py::handle key, const PythonBroker* to) {
    const Text text{key, "key"};
    return to_python(self.run([&, broker = broker_or_null(to)](const TestApp& test) {
        return broker == nullptr ? test.published(text.view())
                                 : test.published(*broker, text.view());
    }));
}

PythonStore store_in_test(PythonTestApp& self, const PythonBroker* of) {
    return PythonStore{self.run([broker = broker_or_null(of)](const TestApp& test) {
        return broker == nullptr ? test.store() : test.store(*broker);
    })};
}

}  // namespace

void bind_test_app(py::module_& module) {
    py::class_<PythonTestApp>(module, "TestApp")
        .def(py::init(&start_test))
        .def("publish", publish_in_test)
        .def("advance", advance_test)
        .def("deliveries", deliveries_in_test)
        .def("published", published_in_test)
        .def("store", store_in_test)
        .def("close", &PythonTestApp::close);
}

}  // namespace streamfile::python
