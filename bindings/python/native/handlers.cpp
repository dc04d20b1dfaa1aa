#include "bindings/python/native/handlers.hpp"

#include "bindings/python/native/arguments.hpp"
#include "bindings/python/native/callback.hpp"
#include "bindings/python/native/module.hpp"
#include "bindings/python/native/slot_class.hpp"

#include <deque>

namespace streamfile::python {
namespace {

/// What Python knows as `_core.Context`. Python may keep it, so it lets go of the library's context
/// when the handler returns.
class PythonContext {
public:
    void begin(Context& context) { context_ = &context; }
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
    Context* context_ = nullptr;
};

/// A `_core.Context`, and the object inside it.
struct NativeContext {
    py::object object;
    PythonContext* context = nullptr;
    detail::ProcessStamp process = {};
};

/// Lends a message's context to Python, for as long as this lives.
class LentContext {
public:
    explicit LentContext(Context& context) : native_(take_spare()) {
        native_.context->begin(context);
    }
    LentContext(const LentContext&) = delete;
    LentContext& operator=(const LentContext&) = delete;
    ~LentContext() {
        if (!native_.process.is_current()) return;
        native_.context->end();
        if (native_.object.ref_count() == 1) std::swap(native_, spare());
    }

    /// Returns a `streamfile.Context`.
    [[nodiscard]] py::object wrap(const Record& record) const {
        static const SlotClass<2> make_context{"_context", "Context", {"_native", "record"}};
        return make_context({native_.object, to_python(record)});
    }

private:
    /// One that no handler has kept, which saves making one for each delivery. The GIL guards it,
    /// and it is never destroyed, since that would come after Python's end.
    static NativeContext& spare() {
        static auto* const kept = new NativeContext;
        return *kept;
    }

    static NativeContext take_spare() {
        if (spare().object && spare().process.is_current()) return std::move(spare());
        auto made = std::make_unique<PythonContext>();
        PythonContext* const context = made.get();
        return {py::cast(std::move(made)), context};
    }

    NativeContext native_;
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
            const LentContext lent{context};
            return outcome_from(call(handler, {lent.wrap(record)}));
        });
        return answer ? *answer : unanswered(context);
    };
    const auto handle_batch = [callback](std::span<const Record>, std::span<Context> contexts) {
        const auto answers =
            callback.run(std::optional<Outcomes>{}, [&](py::handle handler) -> Outcomes {
                std::deque<LentContext> lent;
                py::list wrapped;
                for (Context& context : contexts)
                    wrapped.append(lent.emplace_back(context).wrap(context.record()));
                const py::object answer = call(handler, {wrapped});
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
