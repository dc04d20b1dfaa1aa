#include "format/bytes/checksum.hpp"
#include "format/file/block.hpp"
#include "format/file/file_header.hpp"
#include "format/file/frame.hpp"
#include "format/file/index_run.hpp"
#include "format/file/table.hpp"

#include <gtest/gtest.h>
#include <random>

namespace streamfile::detail {
namespace {

constexpr std::uint64_t salt = 0x1234;

std::string seal(BlockBuilder& builder, Compressor* compressor = nullptr) {
    builder.seal(compressor);
    std::string stored(builder.ref().size_bytes, '\0');
    builder.copy_to(stored.data());
    return stored;
}

Record record_of(std::string_view payload) {
    Record record;
    record.payload = payload;
    return record;
}

/// Expects that `accepts` holds for the bytes, and fails for each flipped bit and each cut.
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

TEST(Block, GivesBackEveryFieldWhateverTheTimes) {
    const Headers headers{{"name", std::string_view{"\0\xff", 2}}};
    const std::string text(3000, 'x');
    Compressor compressor;
    for (Compressor* compression : {static_cast<Compressor*>(nullptr), &compressor}) {
        const std::vector<Record> records{
            {"k", 7, Timestamp::max(), headers, text, "", ""},
            {"k", 8, Timestamp::min(), {}, "", "partition", ""},
            {"k", 9, Timestamp{}, {}, "last", "", "extension"},
        };
        BlockBuilder builder;
        builder.reset("k", 7);
        for (const Record& record : records) builder.add(record);
        const std::string stored = seal(builder, compression);
        EXPECT_EQ(stored.size() < text.size(), compression != nullptr);

        BlockDecoder decoder;
        ASSERT_TRUE(decoder.open("k", builder.ref(), stored));
        const auto fields = [](const Record& r) {
            return std::tie(r.key, r.sequence, r.timestamp, r.headers, r.payload, r.partition_key,
                            r.extension);
        };
        for (const Record& expected : records) {
            Record record;
            ASSERT_TRUE(decoder.next(record));
            EXPECT_TRUE(fields(record) == fields(expected)) << expected.sequence;
        }
        EXPECT_EQ(decoder.remaining(), 0U);
    }
}

TEST(Block, IsStoredPlainWhenZstdDoesNotPay) {
    std::mt19937 random{1};
    std::string noise(1000, '\0');
    for (char& byte : noise) byte = static_cast<char>(random());
    BlockBuilder builder;
    builder.reset("k", 1);
    builder.add(record_of(noise));
    Compressor compressor;
    EXPECT_TRUE(seal(builder, &compressor).ends_with(noise));
}

TEST(Block, PassesOnlyIntactAndInItsOwnPlace) {
    BlockBuilder builder;
    builder.reset("k", 1);
    builder.add(record_of("payload"));
    const std::string stored = seal(builder);
    BlockRef ref = builder.ref();
    expect_only_intact(stored,
                       [&](auto bytes) { return check_block("k", ref, bytes).has_value(); });
    EXPECT_FALSE(check_block("other", ref, stored));
    ++ref.first;
    EXPECT_FALSE(check_block("k", ref, stored));
}

TEST(Block, ThatLiesAboutTheSizeBehindItsZstdIsRefusedThoughItsChecksumHolds) {
    BlockBuilder builder;
    Compressor compressor;
    builder.reset("k", 1);
    const std::size_t plain_bytes = 1000;
    const std::size_t heads_bytes =
        builder.add(record_of(std::string(plain_bytes, 'x'))) - plain_bytes;
    const std::string body = seal(builder, &compressor).substr(8 + 2 + varint_size(plain_bytes));
    const auto opens = [&](std::uint64_t claimed_bytes) {
        Buffer described;
        for (const std::uint64_t number : {1, 1, 0}) described.fixed(number);
        Buffer prefix;
        prefix.fixed(std::uint8_t{2});
        prefix.varint(heads_bytes);
        prefix.varint(claimed_bytes);
        Buffer stored;
        stored.fixed(
            checksum(body, checksum(prefix.view(), checksum(described.view(), checksum("k")))));
        stored.bytes(prefix.view());
        stored.bytes(body);
        BlockRef ref = builder.ref();
        ref.size_bytes = static_cast<std::uint32_t>(stored.size());
        return BlockDecoder{}.open("k", ref, stored.view());
    };
    EXPECT_TRUE(opens(plain_bytes));
    for (const std::uint64_t lie :
         {std::uint64_t{0}, plain_bytes - 1, plain_bytes + 1, max_number}) {
        EXPECT_FALSE(opens(lie)) << lie;
    }
}

TEST(Frame, HeaderPassesOnlyIntactAtItsOwnOffsetInItsOwnFile) {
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

TEST(Preamble, AnyOneOfItsThreePagesGivesTheHeader) {
    const FileHeader header{.id = {1, 2}, .salt = salt};
    for (std::size_t kept = 0; kept < 3; ++kept) {
        std::string pages(3 * page_bytes, 'x');
        pages.replace(kept * page_bytes, page_bytes, encode_preamble(header), kept * page_bytes,
                      page_bytes);
        EXPECT_EQ(decode_preamble(pages).value(), header) << kept;
    }
}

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

TEST(Table, RefusesWhatPointsForward) {
    const KeyRow row{"k",
                     1,
                     6,
                     {50, 2, 1},
                     Offset{100},
                     1,
                     PackedLinks{std::vector<IndexLink>{{Offset{200}, 5, Timestamp{}, 30}}}};
    Buffer out;
    encode_table_head({Offset{150}, true, {}}, out);
    encode_key_row(row, out);
    EXPECT_TRUE(
        std::ranges::equal(decode_table(out.view(), Offset{230}).value().rows, std::span{&row, 1}));
    EXPECT_FALSE(decode_table(out.view(), Offset{229}));
    EXPECT_FALSE(decode_table_head(out.view(), Offset{150}));
}

}  // namespace
}  // namespace streamfile::detail
