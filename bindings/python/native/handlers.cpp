#include "bindings/python/native/handlers.hpp"

#include "bindings/python/native/arguments.hpp"
#include "bindings/python/native/callback.hpp"
#include "bindings/python/native/module.hpp"

namespace streamfile::python {
namespace {

/// What Python knows as `_core.Context`. Python may keep it, so it lets go of the library's context
/// when the handler returns.
class PythonContext {
public:
    explicit PythonContext(Context& context) : context_(&context) {}

    /// Waits for any call that another thread is making.
    void end() {
        turns_.take([this] { context_ = nullptr; });
    }

    /// Returns `work(context)`, which keeps the GIL and so must take no lock of the library.
    template <class Work>
    auto use(const Work& work) {
        using Value = std::invoke_result_t<Work, Context&>;
        std::optional<Value> value = turns_.take([&] {
            return context_ == nullptr ? std::nullopt : std::optional<Value>{work(*context_)};
        });
        if (!value)
            raise(ErrorCode::closed, "a context cannot be used after its handler has returned");
        return *std::move(value);
    }

    template <class Work>
    auto use_without_gil(const Work& work) {
        return use([&](Context& context) { return without_gil([&] { return work(context); }); });
    }

private:
    Turns turns_{"the context"};
    Context* context_;
};

/// The contexts that Python has for one call of a handler.
class LentContexts {
public:
    LentContexts() = default;
    LentContexts(const LentContexts&) = delete;
    LentContexts& operator=(const LentContexts&) = delete;
    ~LentContexts() {
        if (!process_.is_current()) return;
        for (const auto& [object, context] : lent_) context->end();
    }

    py::handle lend(Context& context) {
        auto made = std::make_unique<PythonContext>(context);
        PythonContext* const pointer = made.get();
        return lent_.emplace_back(py::cast(std::move(made)), pointer).first;
    }

private:
    detail::ProcessStamp process_;
    std::vector<std::pair<py::object, PythonContext*>> lent_;
};

Outcome outcome_from(py::handle answer) {
    if (answer.is_none()) return ack();
    const Outcome outcome{from_python<Outcome::Kind>(answer.attr("kind"), "kind"),
                          from_python<std::chrono::nanoseconds>(answer.attr("delay"), "delay")};
    return outcome.because(from_python<std::string>(answer.attr("reason"), "reason"));
}

/// What a message gets if Python has given no answer. That is so while Python exits, when the app
/// is stopping and the message is not to blame. Otherwise the binding itself has failed.
Outcome unanswered(const Context& context) {
    if (context.stop_token().stop_requested()) return Outcome{Outcome::Kind::abandoned};
    return {Outcome::Kind::exception, "Python has given no answer"};
}

void publish_record(PythonContext& self, const py::tuple& fields, const PythonPublisher* to) {
    const RecordArgument record{fields};
    const std::shared_ptr<Publisher> publisher = to == nullptr ? nullptr : to->get();
    value_or_raise(self.use([&](Context& context) {
        return publisher ? context.publish_to(*publisher, record.view())
                         : context.publish(record.view());
    }));
}

py::object get_in_context(PythonContext& self, py::handle name) {
    const Text text{name, "name"};
    return bytes_or_none(value_or_raise(
        self.use_without_gil([&](Context& context) { return context.get(text.view()); })));
}

py::object scan_in_context(PythonContext& self, py::handle prefix) {
    const Text text{prefix, "prefix"};
    return to_python(value_or_raise(
        self.use_without_gil([&](Context& context) { return context.scan(text.view()); })));
}

void require_in_context(PythonContext& self, py::handle name, py::handle value) {
    const Text text{name, "name"};
    const auto bytes = optional_from<std::string>(value, "value");
    value_or_raise(self.use_without_gil(
        [&](Context& context) { return context.require(text.view(), bytes); }));
}

void set_in_context(PythonContext& self, py::handle name, py::handle value, py::handle lifetime) {
    const Text text{name, "name"};
    const Text bytes{value, "value"};
    const auto duration = optional_from<std::chrono::nanoseconds>(lifetime, "lifetime");
    value_or_raise(self.use([&](Context& context) {
        return duration ? context.set(text.view(), bytes.view(), *duration)
                        : context.set(text.view(), bytes.view());
    }));
}

void erase_in_context(PythonContext& self, py::handle name) {
    const Text text{name, "name"};
    value_or_raise(self.use([&](Context& context) { return context.erase(text.view()); }));
}

void seek_in_context(PythonContext& self, py::handle position) {
    const auto target = from_python<Position>(position, "position");
    self.use_without_gil([&](Context& context) {
        context.seek(target);
        return true;
    });
}

py::object id_in_context(PythonContext& self) {
    const MessageId id = self.use_without_gil(std::mem_fn(&Context::id));
    if (id.key.empty()) raise(ErrorCode::io, "the message's id cannot be read from the file");
    return to_python(id.to_string());
}

}  // namespace

Subscription& subscribe(Broker& broker, std::string_view key, py::handle function,
                        bool takes_batches) {
    const Callback callback{function};
    const auto handle_one = [callback](const Record& record, Context& context) {
        const auto answer = callback.run(std::optional<Outcome>{}, [&](py::handle handler) {
            LentContexts lent;
            return outcome_from(call(handler, {to_python(record), lent.lend(context)}));
        });
        return answer ? *answer : unanswered(context);
    };
    const auto handle_batch = [callback](std::span<const Record>, std::span<Context> contexts) {
        const auto answers =
            callback.run(std::optional<Outcomes>{}, [&](py::handle handler) -> Outcomes {
                LentContexts lent;
                py::list records;
                py::list lent_contexts;
                for (Context& context : contexts) {
                    records.append(to_python(context.record()));
                    lent_contexts.append(lent.lend(context));
                }
                const py::object answer = call(handler, {records, lent_contexts});
                if (!py::isinstance<py::list>(answer)) return outcome_from(answer);
                std::vector<Outcome> each;
                for (const py::handle one : py::tuple{answer}) each.push_back(outcome_from(one));
                return each;
            });
        return answers ? *answers : Outcomes{unanswered(contexts.front())};
    };
    return *without_gil([&] {
        return takes_batches ? &broker.subscribe_batch(key, handle_batch)
                             : &broker.subscribe(key, handle_one);
    });
}

void bind_context(py::module_& module) {
    py::class_<PythonPublisher>(module, "Publisher")
        .def("publish", [](const PythonPublisher& self, const py::tuple& fields) {
            const RecordArgument record{fields};
            const std::shared_ptr<Publisher> publisher = self.get();
            return to_python(interruptible([&] { return publisher->publish(record.view()); }));
        });

    py::class_<PythonContext>(module, "Context")
        .def("publish", publish_record)
        .def("get", get_in_context)
        .def("scan", scan_in_context)
        .def("require", require_in_context)
        .def("set", set_in_context)
        .def("erase", erase_in_context)
        .def("seek", seek_in_context)
        .def("id", id_in_context)
        .def("attempt",
             [](PythonContext& self) { return self.use(std::mem_fn(&Context::attempt)); })
        .def("subscription",
             [](PythonContext& self) {
                 return to_python(self.use(
                     [](Context& context) { return std::string{context.subscription()}; }));
             })
        .def("stop_requested", [](PythonContext& self) {
            return self.use([](Context& context) { return context.stop_token().stop_requested(); });
        });
}

}  // namespace streamfile::python
