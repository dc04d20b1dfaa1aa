#include "engine/catalog/key_table.hpp"

#include <xxhash.h>
#include <random>

namespace streamfile::detail {

std::size_t hash_key(std::string_view key) {
    static const std::uint64_t seed = std::random_device{}();
    return XXH3_64bits_withSeed(key.data(), key.size(), seed);
}

}  // namespace streamfile::detail
