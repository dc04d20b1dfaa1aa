#include "format/file/table.hpp"

#include <gtest/gtest.h>
#include <algorithm>

namespace streamfile::detail {
namespace {

TEST(Table, RefusesWhatPointsForward) {
    const KeyRow row{"k",
                     1,
                     6,
                     {50, 2, 1},
                     Offset{100},
                     1,
                     PackedLinks{std::vector<IndexLink>{{Offset{200}, 5, Timestamp{}, 30}}}};
    Buffer out;
    encode_table_head({Offset{150}, true, {}}, Format::one, out);
    encode_table_row(row, Format::one, out);
    EXPECT_TRUE(std::ranges::equal(decode_table(out.view(), Format::one, Offset{230}).value().rows,
                                   std::span{&row, 1}));
    EXPECT_FALSE(decode_table(out.view(), Format::one, Offset{229}));
    EXPECT_FALSE(decode_table_head(out.view(), Format::one, Offset{150}));
}

}  // namespace
}  // namespace streamfile::detail
