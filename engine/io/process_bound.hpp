#pragma once

#include "engine/io/descriptor.hpp"

#include <memory>

namespace streamfile::detail {

/// Like `make_shared`, but a forked child never destroys the object: its locks may be held, and its
/// threads joinable, for threads that the child does not have.
template <class T, class... Args>
std::shared_ptr<T> make_process_bound(Args&&... args) {
    return {new T(std::forward<Args>(args)...), [process = ProcessStamp{}](T* object) {
                if (process.is_current()) delete object;
            }};
}

}  // namespace streamfile::detail
