#include "engine/catalog/key_table.hpp"

#include <xxhash.h>
#include <random>

namespace streamfile::detail {

namespace {

[[gnu::noinline]] std::uint64_t draw_seed() {
    return std::random_device{}();
}

}  // namespace

std::size_t hash_key(std::string_view key) {
    static const std::uint64_t seed = draw_seed();
    return XXH3_64bits_withSeed(key.data(), key.size(), seed);
}

}  // namespace streamfile::detail
