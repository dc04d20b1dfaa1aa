#include "format/file/block.hpp"

#include "format/bytes/checksum.hpp"
#include "tests/format/file/only_intact.hpp"

#include <gtest/gtest.h>
#include <random>

namespace streamfile::detail {
namespace {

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

}  // namespace
}  // namespace streamfile::detail
