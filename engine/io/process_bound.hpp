#pragma once

#include "engine/io/descriptor.hpp"

#include <memory>

namespace streamfile::detail {

/// Like `make_shared`, but a forked child never destroys the object. The child lacks the parent's
/// other threads, so a destructor that joined one, or needed a mutex that one held, would hang.
template <class T, class... Args>
std::shared_ptr<T> make_process_bound(Args&&... args) {
    return {new T(std::forward<Args>(args)...), [process = ProcessStamp{}](T* object) {
                if (process.is_current()) delete object;
            }};
}

}  // namespace streamfile::detail
