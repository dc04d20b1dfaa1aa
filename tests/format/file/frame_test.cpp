#include "format/file/frame.hpp"

#include "tests/format/file/only_intact.hpp"

#include <gtest/gtest.h>

namespace streamfile::detail {
namespace {

TEST(Frame, HeaderPassesOnlyIntactAtItsOwnOffsetInItsOwnFile) {
    constexpr std::uint64_t salt = 0x1234;
    Frame frame;
    frame.reset(FrameKind::data, {Offset{20'000}, 99, {5, 6}}, Offset{13'000});
    frame.epoch = 77;
    frame.padded = true;
    frame.blocks.push_back({"k", {{}, {}, 3, 2, Timestamp{}, 40}});
    frame.entries = {{"sa", "1"}, {"sb", std::nullopt}, {"sc", ""}};
    Buffer out;
    encode_frame_header(frame, salt, out);
    const std::string header{out.view()};

    Frame decoded;
    ASSERT_TRUE(decode_frame_header(header, Offset{20'000}, salt, decoded));
    EXPECT_EQ(decoded.start, frame.start);
    EXPECT_EQ(decoded.synced, frame.synced);
    EXPECT_EQ(decoded.blocks, frame.blocks);
    EXPECT_EQ(decoded.entries, frame.entries);
    EXPECT_EQ(decoded.end.offset, Offset{20'480});
    EXPECT_EQ(decoded.end.totals, (Totals{7, 9}));

    EXPECT_FALSE(decode_frame_header(header, Offset{20'001}, salt, decoded));
    EXPECT_FALSE(decode_frame_header(header, Offset{20'000}, salt + 1, decoded));
    expect_only_intact(header, [&](auto bytes) {
        return decode_frame_header(bytes, Offset{20'000}, salt, decoded);
    });
}

}  // namespace
}  // namespace streamfile::detail
