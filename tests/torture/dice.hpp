#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>

namespace streamfile::testing {

/// Chance that is the same with every compiler, which the standard distributions are not.
class Dice {
public:
    explicit Dice(std::uint64_t seed) : engine_(seed) {}

    std::uint64_t any() { return engine_(); }
    std::uint64_t below(std::uint64_t limit) { return engine_() % limit; }
    /// Never, if `count` is 0.
    bool one_in(std::uint64_t count) { return count > 0 && below(count) == 0; }
    template <class T>
    T pick(std::initializer_list<T> choices) {
        return choices.begin()[below(choices.size())];
    }

private:
    std::mt19937_64 engine_;
};

}  // namespace streamfile::testing
