#include "bindings/python/native/app.hpp"

#include "bindings/python/native/callback.hpp"
#include "bindings/python/native/handlers.hpp"
#include "bindings/python/native/module.hpp"
#include "bindings/python/native/store.hpp"
#include "runtime/app/runner.hpp"
#include "runtime/broker/access.hpp"

namespace streamfile::python {
namespace {

using PythonSubscription = PartOfApp<Subscription>;
using std::chrono::nanoseconds;

PythonApp make_app(py::handle name, py::dict options) {
    const Options given{std::move(options)};
    AppOptions converted{.log = python_log()};
    given.read("shutdown_timeout", converted.shutdown_timeout);
    given.read("max_threads", converted.max_threads);
    return PythonApp{DetachingApp{from_python<std::string>(name, "name"), std::move(converted)}};
}

/// `file` is a `_core.Store`, or a path.
PythonBroker add_file(const PythonApp& self, py::handle file, py::dict options) {
    const Options given{std::move(options)};
    FileBrokerOptions converted{.store = store_options_from(given)};
    given.read("until", converted.until);
    given.read("mark_end_of_stream", converted.mark_end_of_stream);
    given.read("retry_payload_bytes", converted.retry_payload_bytes);
    const std::shared_ptr<App> app = self.get();
    if (py::isinstance<PythonStore>(file))
        return {self, app->broker(FileBroker{*file.cast<const PythonStore&>().get(), converted})};
    return {self,
            app->broker(FileBroker{from_python<std::filesystem::path>(file, "path"), converted})};
}

PythonBroker add_stdio(const PythonApp& self, py::dict options) {
    const Options given{std::move(options)};
    StdioBrokerOptions converted;
    given.read("pass_through", converted.pass_through);
    given.read("loopback", converted.loopback);
    given.read("waiting_bytes", converted.waiting_bytes);
    given.read("linger", converted.linger);
    return {self, self.get()->broker(StdioBroker{converted})};
}

/// `function` returns `None`, or a text that says why it has failed.
auto hook_for(py::handle function) {
    return [callback = Callback{function}] {
        return callback.run(Result<void>{}, [](py::handle hook) -> Result<void> {
            const py::object failure = call(hook, {});
            if (failure.is_none()) return {};
            return tl::unexpected(
                Error{ErrorCode::io, from_python<std::string>(failure, "failure")});
        });
    };
}

void configure_retries(Subscription& subscription, const Options& given) {
    if (const auto count = given.get<std::uint32_t>("max_attempts"))
        subscription.max_attempts(*count);
    if (const auto key = given.get<std::string>("dead_letter")) subscription.dead_letter(*key);
    if (const auto key = given.get<std::string>("out_retry")) subscription.out_retry(*key);
    if (given.get<bool>("retry_in_order") == true) subscription.retry_in_order();
    if (const auto timeout = given.get<nanoseconds>("timeout")) subscription.timeout(*timeout);
    if (const auto action = given.get<OnFailure>("on_exception"))
        subscription.on_exception(*action);
    if (const auto action = given.get<OnFailure>("on_undecodable"))
        subscription.on_undecodable(*action);
    if (const py::object fields = given.object("backoff"); !fields.is_none()) {
        const Options parts{fields};
        Backoff backoff;
        parts.read("initial", backoff.initial);
        parts.read("ceiling", backoff.ceiling);
        parts.read("factor", backoff.factor);
        parts.read("jitter", backoff.jitter);
        subscription.backoff(backoff);
    }
}

void configure_delivery(Subscription& subscription, const Options& given) {
    if (const auto name = given.get<std::string>("name")) subscription.name(*name);
    if (const auto start = given.get<Position>("start_at")) subscription.start_at(*start);
    if (const auto retries = given.get<WaitingRetries>("replay")) subscription.replay(*retries);
    if (given.get<bool>("skip_damage") == true) subscription.skip_damage();
    if (given.get<bool>("shared") == true) subscription.shared();
    subscription.workers(given.get<std::size_t>("workers").value_or(1),
                         given.get<Ordering>("ordering").value_or(Ordering::none));
    if (const auto priority = given.get<int>("priority")) subscription.priority(*priority);
    if (const auto level = given.get<Durability>("visibility")) subscription.visibility(*level);
    if (const auto spin = given.get<std::chrono::microseconds>("spin")) subscription.spin(*spin);
    if (const auto count = given.get<std::size_t>("rate_limit"))
        subscription.rate_limit(
            *count, given.get<nanoseconds>("rate_limit's period").value_or(nanoseconds{}));
    if (const auto size = given.get<std::size_t>("batch"))
        subscription.batch(*size, given.get<nanoseconds>("batch's wait").value_or(nanoseconds{}));
    if (const auto messages = given.get<std::size_t>("max_in_flight")) {
        const auto bytes = given.get<std::size_t>("max_in_flight's bytes");
        bytes ? subscription.max_in_flight(*messages, *bytes)
              : subscription.max_in_flight(*messages);
    }
}

PythonSubscription add_subscription(const PythonBroker& self, py::handle key, py::handle handler,
                                    py::dict settings) {
    const Options given{std::move(settings)};
    Subscription& subscription =
        subscribe(self.get(), Text{key, "key"}.view(), handler, !given.object("batch").is_none());
    try {
        configure_retries(subscription, given);
        configure_delivery(subscription, given);
    } catch (...) {
        // A broker never forgets a subscription, but this one will not start. Stopping it cannot
        // fail, since it is not running.
        static_cast<void>(without_gil([&] { return subscription.stop(); }));
        throw;
    }
    return {self.app(), subscription};
}

/// Returns a method that calls `work` on the app, without the GIL.
template <class Work>
auto on_app(Work work) {
    return [work](const PythonApp& self) {
        const std::shared_ptr<App> app = self.get();
        return released([&] { return std::invoke(work, *app); });
    };
}

}  // namespace

DetachingApp::~DetachingApp() {
    const std::shared_ptr<detail::Runner>& runner = detail::RuntimeAccess::runner(*this);
    if (!runner) return;
    // Any error that `stop` returns has already been logged, or raised.
    static_cast<void>(stop());
    runner->leave_stuck_handlers();
}

void bind_app(py::module_& module) {
    py::class_<PythonSubscription>(module, "Subscription")
        .def("start",
             [](const PythonSubscription& self) {
                 released([&subscription = self.get()] { return subscription.start(); });
             })
        .def("stop", [](const PythonSubscription& self) {
            released([&subscription = self.get()] { return subscription.stop(); });
        });

    py::class_<PythonBroker>(module, "Broker")
        .def("subscribe", add_subscription)
        .def("publisher",
             [](const PythonBroker& self) { return PythonPublisher{self.get().publisher()}; });

    py::class_<PythonApp>(module, "App")
        .def(py::init(&make_app))
        .def("add_file", add_file)
        .def("add_stdio", add_stdio)
        .def("on_start",
             [](const PythonApp& self, py::handle hook) { self.get()->on_start(hook_for(hook)); })
        .def("on_stop",
             [](const PythonApp& self, py::handle hook) { self.get()->on_stop(hook_for(hook)); })
        .def("check_process", [](const PythonApp& self) { static_cast<void>(self.get()); })
        .def("has_stopped",
             [](const PythonApp& self) {
                 return detail::RuntimeAccess::runner(*self.get())->has_stopped();
             })
        .def("start", on_app([](App& app) {
                 if (!is_exiting()) return app.start();
                 return Result<void>{tl::unexpect, Error{ErrorCode::closed, "Python is exiting"}};
             }))
        .def("wait", on_app(&App::wait))
        .def("stop", on_app(&App::stop))
        .def("health", on_app(&App::health))
        .def("finished", on_app([](App& app) { return Result<bool>{app.finished()}; }))
        .def("request_stop", on_app([](App& app) {
                 app.request_stop();
                 return Result<void>{};
             }))
        .def("stats", [](const PythonApp& self) {
            const std::shared_ptr<App> app = self.get();
            return to_python(without_gil([&] { return app->stats(); }));
        });
}

}  // namespace streamfile::python
