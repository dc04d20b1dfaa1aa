#pragma once

#include <streamfile/broker.hpp>

#include "bindings/python/native/ownership.hpp"

#include <string_view>

namespace streamfile::python {

/// What Python knows as `_core.Publisher`.
class PythonPublisher : public Owned<Publisher> {
public:
    explicit PythonPublisher(Publisher publisher) : Owned("the broker", std::move(publisher)) {}
};

/// Subscribes a Python function, which takes a `streamfile.Context`, or a list of them if it takes
/// batches. It returns `None` for an ack, an `Outcome`, or a list of those.
Subscription& subscribe(Broker& broker, std::string_view key, py::handle function,
                        bool takes_batches);

}  // namespace streamfile::python
