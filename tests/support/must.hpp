#pragma once

#include <streamfile/error.hpp>

#include <stdexcept>
#include <type_traits>
#include <utility>

namespace streamfile::testing {

/// Returns the value. An error is thrown as an exception, which fails the test.
template <class T>
T must(Result<T> result) {
    if (!result) throw std::runtime_error{result.error().message};
    if constexpr (!std::is_void_v<T>) return *std::move(result);
}

}  // namespace streamfile::testing
