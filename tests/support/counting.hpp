#pragma once

#include <streamfile/context.hpp>

#include <string>

namespace streamfile::testing {

/// Adds 1 to the number in a value, and returns the new number as text.
inline std::string count_up(Context& context, std::string_view name = "count") {
    std::string next = std::to_string(std::stoi(context.get(name).value().value_or("0")) + 1);
    context.set(name, next);
    return next;
}

}  // namespace streamfile::testing
