#pragma once

#include <streamfile/app.hpp>

#include "bindings/python/native/ownership.hpp"

#include <memory>

namespace streamfile::python {

/// An app whose destructor does not wait for handlers that hang. Python destroys objects at moments
/// that the program has not chosen, and perhaps on the thread of such a handler.
class DetachingApp : public App {
public:
    using App::App;
    DetachingApp(DetachingApp&&) noexcept = default;
    ~DetachingApp();
};

/// What Python knows as `_core.App`.
class PythonApp : public Owned<DetachingApp> {
public:
    explicit PythonApp(DetachingApp app) : Owned("the app", std::move(app)) {}
};

/// A broker or a subscription, with the app that owns it.
template <class Part>
class PartOfApp {
public:
    PartOfApp(PythonApp app, Part& part) : app_(std::move(app)), part_(&part) {}

    [[nodiscard]] const PythonApp& app() const { return app_; }
    /// Raises `ClosedError` in a forked child.
    [[nodiscard]] Part& get() const {
        static_cast<void>(app_.get());
        return *part_;
    }

private:
    PythonApp app_;
    Part* part_;
};

using PythonBroker = PartOfApp<Broker>;

}  // namespace streamfile::python
