#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

namespace streamfile::testing {

/// Returns the number in an environment variable, or `otherwise` if it is not set. `./dev torture`
/// sets these variables to make the tests run longer.
inline std::uint64_t setting(const char* name, std::uint64_t otherwise) {
    const char* const text = std::getenv(name);
    return text == nullptr ? otherwise : std::stoull(text);
}

inline std::uint64_t first_seed() {
    return setting("TORTURE_SEED", 1);
}

}  // namespace streamfile::testing
