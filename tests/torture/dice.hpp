#pragma once

#include "format/errors/assert.hpp"

#include <cstdint>
#include <initializer_list>
#include <random>

namespace streamfile::testing {

/// A seeded source of random choices. Unlike the standard distributions, it gives the same values
/// with every standard library.
class Dice {
public:
    explicit Dice(std::uint64_t seed) : engine_(seed) {}

    std::uint64_t any() { return engine_(); }
    std::uint64_t below(std::uint64_t limit) {
        SF_ASSERT(limit > 0);
        return engine_() % limit;
    }
    /// Returns true once in `count` calls on average, and never if `count` is 0.
    bool one_in(std::uint64_t count) { return count > 0 && below(count) == 0; }
    template <class T>
    T pick(std::initializer_list<T> choices) {
        return choices.begin()[below(choices.size())];
    }

private:
    std::mt19937_64 engine_;
};

}  // namespace streamfile::testing
