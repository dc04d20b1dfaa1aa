// The calls behind the commands of `ssdump` and `ssctl`.

#include "bindings/python/native/callback.hpp"
#include "bindings/python/native/module.hpp"
#include "bindings/python/native/store.hpp"

namespace streamfile::python {
namespace {

using Path = std::filesystem::path;

/// Does `PythonStore::run`, and converts the value.
template <class Work>
py::object operate(const PythonStore& store, const Work& work) {
    if constexpr (std::is_void_v<decltype(store.run(work))>) {
        store.run(work);
        return py::none{};
    } else {
        return to_python(store.run(work));
    }
}

/// Each of these returns a Python function for one of the library, which takes a store and what the
/// name says.
template <class Function>
auto with_store_alone(Function function) {
    return [function](const PythonStore& store) { return operate(store, function); };
}

template <class Function>
auto with_text(const char* name, Function function) {
    return [name, function](const PythonStore& store, py::handle argument) {
        const Text text{argument, name};
        return operate(store, [&](Store& open) { return function(open, text.view()); });
    };
}

template <class Function>
auto with_progress(Function function) {
    return [function](const PythonStore& store, py::handle report) {
        const auto progress = optional_callback<Progress>(report);
        return operate(store, [&](Store& open) { return function(open, progress); });
    };
}

template <class Function>
auto with_copy(Function function) {
    return [function](const PythonStore& store, py::handle copy, py::handle report) {
        const auto path = from_python<Path>(copy, "copy");
        const auto progress = optional_callback<Progress>(report);
        return operate(store, [&](Store& open) { return function(open, path, progress); });
    };
}

template <class Function>
auto with_purge_options(Function function) {
    return [function](const PythonStore& store, py::handle pattern, py::dict options) {
        const Text text{pattern, "pattern"};
        const Options given{std::move(options)};
        PurgeOptions converted;
        given.read("before", converted.before);
        given.read("discard_unread", converted.discard_unread);
        given.read("dry_run", converted.dry_run);
        return operate(store, [&](Store& open) { return function(open, text.view(), converted); });
    };
}

/// `pairs` holds the first and the last sequence of each range.
std::vector<SequenceRange> ranges_from(const py::tuple& pairs) {
    std::vector<SequenceRange> ranges;
    for (const py::handle pair : pairs) {
        const auto ends = pair.cast<py::tuple>();
        ranges.push_back({from_python<Sequence>(ends[0], "a sequence"),
                          from_python<Sequence>(ends[1], "a sequence")});
    }
    return ranges;
}

template <class Function>
auto with_wait_selection(Function function) {
    return [function](const PythonStore& store, py::handle subscription, py::handle key,
                      const py::tuple& sequences) {
        const Text name{subscription, "subscription"};
        const WaitSelection selection{optional_from<std::string>(key, "key"),
                                      ranges_from(sequences)};
        return operate(store, [&](Store& open) { return function(open, name.view(), selection); });
    };
}

py::object set_policy(const PythonStore& store, py::handle key, py::dict fields) {
    const auto name = optional_from<std::string>(key, "key");
    const Options given{std::move(fields)};
    Retention policy;
    given.read("max_bytes", policy.max_bytes);
    given.read("max_age", policy.max_age);
    given.read("consumed", policy.consumed);
    given.read("discard_unread", policy.discard_unread);
    return operate(store, [&](Store& open) {
        return name ? set_retention(open, *name, policy) : set_retention(open, policy);
    });
}

py::object find_waiting(const PythonStore& store, py::handle subscription, py::handle limit) {
    const auto name = optional_from<std::string>(subscription, "subscription");
    const std::size_t most = optional_from<std::size_t>(limit, "limit").value_or(SIZE_MAX);
    return operate(store, [&](const Store& open) {
        std::vector<WaitingMessage> found;
        const auto keep = [&](const WaitingMessage& message) {
            if (found.size() < most) found.push_back(message);
            return found.size() < most;
        };
        return list_waiting(open, name, keep).map([&] { return std::move(found); });
    });
}

py::object trace_message(const PythonStore& store, py::handle id) {
    const Text text{id, "id"};
    return operate(store, [&](const Store& open) { return trace(open, text.view()); });
}

py::object redrive_letters(const PythonStore& store, py::handle key, py::dict options,
                           py::handle report) {
    const Text text{key, "key"};
    const Options given{std::move(options)};
    RedriveOptions converted{.sequences = ranges_from(given.object("sequences")),
                             .progress = optional_callback<Progress>(report)};
    given.read("to", converted.to);
    given.read("dry_run", converted.dry_run);
    given.read("again", converted.again);
    return operate(store, [&](Store& open) { return redrive(open, text.view(), converted); });
}

py::object seek_subscription(const PythonStore& store, py::handle subscription,
                             py::handle position) {
    const Text name{subscription, "subscription"};
    const auto target = from_python<Position>(position, "position");
    return operate(store, [&](Store& open) { return seek(open, name.view(), target); });
}

py::object convert_file(py::handle original, py::handle copy, py::handle to, py::handle report) {
    const auto from = from_python<Path>(original, "original");
    const auto path = from_python<Path>(copy, "copy");
    const auto kind = from_python<FileKind>(to, "to");
    const auto progress = optional_callback<Progress>(report);
    return to_python(
        interruptible([&] { return streamfile::convert(from, path, kind, progress); }));
}

void replicate_file(py::handle file, py::handle place, py::dict options, py::handle on_status) {
    const auto path = from_python<Path>(file, "file");
    const auto target = from_python<Path>(place, "place");
    const Options given{std::move(options)};
    ReplicateOptions converted{
        .stop = interruption_token(),
        .on_status = optional_callback<std::function<void(const ReplicaStatus&)>>(on_status),
        .log = python_log()};
    given.read("interval", converted.interval);
    given.read("keep", converted.keep);
    given.read("once", converted.once);
    released([&] { return replicate(path, target, converted); });
}

py::object restore_file(py::handle place, py::handle file, py::handle at, py::handle report) {
    const auto source = from_python<Path>(place, "place");
    const auto path = from_python<Path>(file, "file");
    const RestoreOptions options{optional_from<Timestamp>(at, "at"),
                                 optional_callback<Progress>(report)};
    return to_python(interruptible([&] { return restore(source, path, options); }));
}

py::object list_restorable(py::handle place) {
    const auto source = from_python<Path>(place, "place");
    return to_python(interruptible([&] { return restorable(source); }));
}

}  // namespace

void bind_operations(py::module_& module) {
    module.def("info", with_store_alone(info));
    module.def("summary", with_store_alone(summary));
    module.def("overview", with_store_alone([](const Store& store) { return overview(store); }));
    module.def("subscriptions", with_store_alone(subscriptions));
    module.def("dead_letters", with_store_alone(dead_letters));
    module.def("list_waiting", find_waiting);
    module.def("trace", trace_message);
    module.def("oldest_unsettled",
               with_text("subscription", [](const Store& store, std::string_view name) {
                   return oldest_unsettled(store, name);
               }));
    module.def("verify", with_progress(verify));

    module.def("redrive", redrive_letters);
    module.def("seek", seek_subscription);
    module.def("pause", with_text("subscription", streamfile::pause));
    module.def("resume", with_text("subscription", resume));
    module.def("unsubscribe", with_text("subscription", unsubscribe));
    module.def("hurry_waiting", with_wait_selection(hurry_waiting));
    module.def("cancel_waiting", with_wait_selection(cancel_waiting));

    module.def("retention", with_store_alone(retention));
    module.def("set_retention", set_policy);
    module.def("clear_retention", with_text("key", clear_retention));
    module.def("apply_retention", with_store_alone(apply_retention));
    module.def("purge", with_purge_options(purge));
    module.def("remove_key", with_purge_options(remove_key));
    module.def("compact", with_progress(compact));
    module.def("upgrade", with_progress(upgrade));
    module.def("backup", with_copy(backup));
    module.def("repair", with_copy(repair));
    module.def("convert", convert_file);
    module.def("replicate", replicate_file);
    module.def("restore", restore_file);
    module.def("restorable", list_restorable);
}

}  // namespace streamfile::python
