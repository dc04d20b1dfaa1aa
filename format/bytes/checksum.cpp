#include "format/bytes/checksum.hpp"

#include <xxhash.h>

// On x86, xxHash may offer a variant of XXH3 that picks the widest vector unit at run time.
// Debian's shared library has it and its static one does not, so the symbol is weak: it is null if
// the final link does not find it.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" [[gnu::weak]] decltype(XXH3_64bits_withSeed) XXH3_64bits_withSeed_dispatch;

namespace streamfile::detail {

std::uint64_t checksum(std::string_view bytes, std::uint64_t seed) {
    // In xxHash 0.8.1 that variant starts with a load that bypasses the cache on AMD's processors,
    // which costs more than the wider unit saves on a short input.
    if (bytes.size() > 1024 && XXH3_64bits_withSeed_dispatch != nullptr) {
        return XXH3_64bits_withSeed_dispatch(bytes.data(), bytes.size(), seed);
    }
    return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace streamfile::detail
