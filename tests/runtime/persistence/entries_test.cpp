#include "runtime/persistence/entries.hpp"

#include "runtime/persistence/lineage.hpp"
#include "runtime/persistence/retry_pages.hpp"
#include "tests/support/runtime_fixture.hpp"

namespace streamfile::testing::runtime {
namespace {

using detail::RangeSet;

// The bytes in these tests are the examples in docs/format.md.

TEST(StoredState, ASubscriptionHasTheDocumentedBytesAndNoPrefixOfThemDecodes) {
    detail::SubscriptionEntry entry{
        detail::SubscriptionId{0x11}, "in", 2, 0, {20, RangeSet{5}, {}, {{5, 1}}}};
    entry.position.settled.add(7, 10);
    const std::string_view bytes{"\1\x11\0\0\0\0\0\0\0\2in\2\0\x14\5\1\2\3\1\0\1\5\1", 24};
    EXPECT_EQ(encode(entry), bytes);
    EXPECT_EQ(detail::decode_subscription(bytes), entry);
    for (std::size_t size = 0; size < bytes.size(); ++size) {
        EXPECT_FALSE(detail::decode_subscription(bytes.substr(0, size)));
    }
}

TEST(StoredState, ARetryPageHasTheDocumentedBytes) {
    const std::chrono::sys_time<std::chrono::milliseconds> epoch;
    const std::vector<detail::Wait> page{{9, epoch + 1000ms, 1}, {7, epoch + 1005ms, 2}};
    const std::string bytes = "\x12\xD0\x0F\1\3\x0A\2";
    EXPECT_EQ(detail::encode_retry_page(page), bytes);
    EXPECT_EQ(detail::decode_retry_page(bytes), page);
    EXPECT_FALSE(detail::decode_retry_page(bytes.substr(0, 6)));
    EXPECT_FALSE(detail::decode_retry_page(std::string(3 * 33, '\2')));
}

TEST(StoredState, AnExtensionHasTheDocumentedBytes) {
    const detail::Lineage lineage{detail::Lineage::Kind::dead_letter,
                                  detail::SubscriptionId{0x11},
                                  "s",
                                  3,
                                  {"in", 4},
                                  {"in", 4}};
    Record record;
    record.extension = {"\3\x11\0\0\0\0\0\0\0\1s\3\2in\4\2in\4", 20};
    EXPECT_EQ(encode(lineage), record.extension);
    EXPECT_EQ(detail::lineage_of(record), lineage);
    record.extension.remove_suffix(1);
    EXPECT_FALSE(detail::lineage_of(record));
}

}  // namespace
}  // namespace streamfile::testing::runtime
