#include "bindings/python/native/callback.hpp"

#include "engine/diagnostics/logging.hpp"

namespace streamfile::python {

Callback::Callback(py::handle function)
    : reference_(new py::object{py::weakref{function}}, [](py::object* reference) {
          const WithGil gil;
          if (!gil) reference->release();
          delete reference;
      }) {}

LogSink python_log() {
    return [log = Callback{from_package("_log", "write")}](const LogEvent& event) {
        const bool is_written = log.run(false, [&](py::handle write) {
            return bool{call(write, {to_python(event.level), to_python(event.app),
                                     to_python(event.subscription), to_python(event.message)})};
        });
        if (!is_written) detail::write_log_line({}, event);
    };
}

}  // namespace streamfile::python
