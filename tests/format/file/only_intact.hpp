#pragma once

#include <gtest/gtest.h>
#include <string>

namespace streamfile::detail {

/// Expects `accepts` to return true for `bytes`, and false if any one bit of them is flipped or if
/// they are cut short anywhere.
template <class Accepts>
void expect_only_intact(const std::string& bytes, const Accepts& accepts) {
    ASSERT_TRUE(accepts(bytes));
    for (std::size_t bit = 0; bit < bytes.size() * 8; ++bit) {
        std::string flipped = bytes;
        flipped[bit / 8] = static_cast<char>(flipped[bit / 8] ^ (1 << bit % 8));
        ASSERT_FALSE(accepts(flipped)) << "bit " << bit;
        ASSERT_FALSE(accepts(bytes.substr(0, bit / 8))) << "cut at " << bit / 8;
    }
}

}  // namespace streamfile::detail
