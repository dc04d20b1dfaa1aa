// Readers and cursors. Both read ahead, because releasing the GIL for each item would cost a turn
// of every other busy thread.

#include "bindings/python/native/module.hpp"
#include "bindings/python/native/results.hpp"
#include "bindings/python/native/store.hpp"
#include "runtime/delivery/owned_record.hpp"

#include <deque>
#include <variant>

namespace streamfile::python {
namespace {

constexpr std::size_t most_items_ahead = 256;
constexpr std::size_t most_bytes_ahead = std::size_t{1} << 20;

/// An error that a source has given in place of an item.
struct Failure {
    Error error;
    std::optional<Loss> loss = {};
};

using Item = std::variant<detail::OwnedRecord, KeyInfo, NamedValue, Failure>;

/// The items of one stretch of reading ahead.
struct Stretch {
    std::deque<Item> items;
    std::size_t bytes = 0;

    /// Adds what a source has returned, and returns whether to ask it for more.
    template <class T>
    bool add(Result<std::optional<T>> next) {
        if (!next) items.emplace_back(Failure{next.error()});
        if (!next || !*next) return false;
        if constexpr (std::same_as<T, Record>) {
            bytes += detail::size_bytes(**next);
            items.emplace_back(std::in_place_type<detail::OwnedRecord>, **next);
        } else {
            if constexpr (std::same_as<T, NamedValue>) bytes += (*next)->value.size();
            items.emplace_back(**std::move(next));
        }
        return items.size() < most_items_ahead && bytes < most_bytes_ahead;
    }
};

void read_ahead(Reader& reader, std::chrono::nanoseconds wait, Stretch& stretch) {
    bool goes_on = stretch.add(wait.count() > 0 ? reader.next(wait) : reader.next());
    while (goes_on) goes_on = stretch.add(reader.next());
    Failure* const failure =
        stretch.items.empty() ? nullptr : std::get_if<Failure>(&stretch.items.back());
    if (failure != nullptr && is_loss(failure->error)) failure->loss = reader.loss();
}

template <class T>
void read_ahead(Cursor<T>& cursor, std::chrono::nanoseconds /*wait*/, Stretch& stretch) {
    while (stretch.add(cursor.next())) continue;
}

py::object item_to_python(const Item& item) {
    if (const auto* record = std::get_if<detail::OwnedRecord>(&item))
        return to_python(record->view());
    if (const auto* key = std::get_if<KeyInfo>(&item)) return to_python(*key);
    if (const auto* value = std::get_if<NamedValue>(&item)) return to_python(*value);
    const auto& failure = std::get<Failure>(item);
    py::object exception = to_python(failure.error);
    if (failure.loss) exception.attr("loss") = to_python(*failure.loss);
    return exception;
}

/// What Python knows as `_core.Stream`.
class Stream {
public:
    using Source = std::variant<Reader, Cursor<KeyInfo>, Cursor<NamedValue>>;

    Stream(const char* what, Source source) : source_(what, std::move(source)), turns_(what) {}

    /// Returns the next item that was read ahead, or `None`. An error is raised in its place.
    py::object take() {
        turns_.check_process();
        if (ready_.empty()) return py::none{};
        Item item = std::move(ready_.front());
        ready_.pop_front();
        py::object converted;
        try {
            converted = item_to_python(item);
        } catch (...) {
            // This is most likely Ctrl-C, which must not cost the item.
            ready_.push_front(std::move(item));
            throw;
        }
        if (std::holds_alternative<Failure>(item)) raise(converted);
        return converted;
    }

    /// Reads ahead unless an item is ready, and returns whether one is. A reader at the end of the
    /// file waits for up to `wait_seconds`.
    bool fill(double wait_seconds) {
        const auto wait = detail::saturated(std::chrono::duration<double>{wait_seconds});
        const std::shared_ptr<Source> source = source_.get();
        return turns_.take([&] {
            if (!ready_.empty()) return true;
            Stretch stretch;
            without_gil([&] {
                std::visit([&](auto& one) { read_ahead(one, wait, stretch); }, *source);
                const Reader* const reader = std::get_if<Reader>(source.get());
                is_at_end_of_stream_ = reader != nullptr && reader->at_end_of_stream();
            });
            if (is_closed_) return false;
            std::ranges::move(stretch.items, std::back_inserter(ready_));
            return !ready_.empty();
        });
    }

    void seek(py::handle position) {
        const auto target = from_python<Position>(position, "position");
        const std::shared_ptr<Source> source = source_.get();
        value_or_raise(turns_.take([&] {
            Result<void> moved =
                without_gil([&] { return std::get<Reader>(*source).seek(target); });
            if (moved) ready_.clear();
            if (moved) is_at_end_of_stream_ = false;
            return moved;
        }));
    }

    [[nodiscard]] bool at_end_of_stream() const { return ready_.empty() && is_at_end_of_stream_; }

    void close() {
        is_closed_ = true;
        ready_.clear();
        source_.take();
    }

private:
    Owned<Source> source_;
    Turns turns_;
    std::atomic<bool> is_at_end_of_stream_{false};
    // The GIL guards these two.
    std::deque<Item> ready_;
    bool is_closed_ = false;
};

/// `keys` is a pattern, or a list of keys.
std::unique_ptr<Stream> open_reader(const PythonStore& self, py::handle keys, py::dict options) {
    const Options given{std::move(options)};
    const Position start = given.get<Position>("start_at").value_or(Position::beginning());
    ReadOptions read_options;
    given.read("visibility", read_options.visibility);
    given.read("spin", read_options.spin);
    const bool is_list = py::isinstance<py::list>(keys);
    std::vector<std::string> names;
    for (const py::handle key :
         is_list ? py::tuple{py::reinterpret_borrow<py::list>(keys)} : py::make_tuple(keys)) {
        names.push_back(from_python<std::string>(key, "key"));
    }
    return std::make_unique<Stream>("the reader", self.run([&](const Store& store) {
        return is_list ? store.read_keys(names, start, read_options)
                       : store.read_matching(names.front(), start, read_options);
    }));
}

std::unique_ptr<Stream> list_keys(const PythonStore& self, py::handle pattern) {
    const Text text{pattern, "pattern"};
    return std::make_unique<Stream>(
        "the cursor", self.run([&](const Store& store) { return store.keys(text.view()); }));
}

std::unique_ptr<Stream> list_values(const PythonStore& self, py::handle prefix) {
    const Text text{prefix, "prefix"};
    return std::make_unique<Stream>(
        "the cursor", self.run([&](const Store& store) { return store.scan(text.view()); }));
}

}  // namespace

void bind_streams(py::module_& module) {
    py::class_<Stream>(module, "Stream")
        .def("take", &Stream::take)
        .def("fill", &Stream::fill)
        .def("seek", &Stream::seek)
        .def("at_end_of_stream", &Stream::at_end_of_stream)
        .def("close", &Stream::close);
    module.def("read", open_reader);
    module.def("keys", list_keys);
    module.def("scan", list_values);
}

}  // namespace streamfile::python
