#include "format/file/index_run.hpp"

#include "tests/format/file/only_intact.hpp"

#include <gtest/gtest.h>
#include <bit>

namespace streamfile::detail {
namespace {

TEST(IndexRun, RootsStayLogarithmicAndOnlyIntactRunsPass) {
    std::uint64_t run_count = 0;
    std::vector<IndexLink> roots;
    Buffer out;
    const Offset base{1'000'000};
    for (Sequence first = 1; first <= 1000; ++first) {
        const BlockRef block{Offset{first}, Offset{first + 1}, first, 1, Timestamp{}, 10};
        append_run("k", {&block, 1}, run_count, roots, base, out);
        ASSERT_EQ(roots.size(), static_cast<std::size_t>(std::popcount(run_count)));
    }
    const IndexLink root = roots.back();
    expect_only_intact(std::string{out.view().substr(root.offset - base)},
                       [&](auto bytes) { return decode_run("k", root, bytes).has_value(); });
}

TEST(IndexRun, ThatFormsALoopOrLiesAboutASizeIsRefusedThoughItsChecksumHolds) {
    const Offset base{1000};
    const auto decodes = [&](Offset child, std::uint32_t child_bytes, std::uint32_t block_bytes) {
        std::uint64_t run_count = 1;
        std::vector<IndexLink> roots{{child, 1, Timestamp{}, child_bytes}};
        const BlockRef block{Offset{10}, Offset{20}, 2, 1, Timestamp{}, block_bytes};
        Buffer out;
        append_run("k", {&block, 1}, run_count, roots, base, out);
        return decode_run("k", roots.at(0), out.view()).has_value();
    };
    EXPECT_TRUE(decodes(Offset{900}, 50, 10));
    EXPECT_FALSE(decodes(base, 50, 10));
    EXPECT_FALSE(decodes(base + 100, 50, 10));
    EXPECT_FALSE(decodes(Offset{900}, UINT32_MAX, 10));
    EXPECT_FALSE(decodes(Offset{900}, 50, 2000));
}

}  // namespace
}  // namespace streamfile::detail
