#pragma once

#include <streamfile/store.hpp>

#include "bindings/python/native/arguments.hpp"
#include "bindings/python/native/ownership.hpp"

namespace streamfile::python {

/// What Python knows as `_core.Store`.
class PythonStore : public Owned<Store> {
public:
    explicit PythonStore(Store store) : Owned("the store", std::move(store)) {}

    /// Calls `work(store)` without the GIL and so that it can be interrupted, and returns its
    /// value.
    template <class Work>
    auto run(const Work& work) const {
        const std::shared_ptr<Store> store = get();
        return interruptible([&] { return work(*store); });
    }
};

/// Reads the keyword arguments of `streamfile.Store`.
StoreOptions store_options_from(const Options& given);

}  // namespace streamfile::python
