#pragma once

#include <utility>

namespace streamfile::detail {

/// Calls a function at the end of the scope, however the scope is left.
template <class Function>
class OnExit {
public:
    explicit OnExit(Function function) : function_(std::move(function)) {}
    OnExit(const OnExit&) = delete;
    OnExit& operator=(const OnExit&) = delete;
    ~OnExit() { function_(); }

private:
    Function function_;
};

}  // namespace streamfile::detail
