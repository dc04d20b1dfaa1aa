#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

namespace streamfile::testing {

/// A number from the environment, which is how `./dev torture` makes these tests long.
inline std::uint64_t setting(const char* name, std::uint64_t otherwise) {
    const char* const text = std::getenv(name);
    return text == nullptr ? otherwise : std::stoull(text);
}

inline std::uint64_t first_seed() {
    return setting("TORTURE_SEED", 1);
}

}  // namespace streamfile::testing
