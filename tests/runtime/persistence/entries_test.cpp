#include "runtime/persistence/entries.hpp"

#include "runtime/persistence/lineage.hpp"
#include "runtime/persistence/retry_pages.hpp"
#include "runtime/persistence/wait.hpp"
#include "tests/support/runtime_fixture.hpp"

namespace streamfile::testing::runtime {
namespace {

using detail::RangeSet;

// The bytes in these tests follow the tables and examples in docs/format.md.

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

TEST(StoredState, EachKindAndReasonOfAWaitHasItsDocumentedFlags) {
    using Kind = detail::Wait::Kind;
    const detail::WaitTime epoch;
    const std::vector<detail::Wait> page{
        {33, epoch + 1000ms, 1, Kind::copy, WaitReason::retry, true},
        {34, epoch + 1005ms, 2, Kind::original, WaitReason::postponed, false, 7},
        {35, epoch + 1005ms, 0, Kind::unsettled, WaitReason::delay, false, 0, epoch + 1006ms, 9}};
    const std::string_view bytes{"\1\x10\xD0\x0F\1\2\x25\x0A\2\7\3\x4A\0\0\2\x09", 16};
    EXPECT_EQ(detail::encode_wait_page(page), bytes);
    EXPECT_EQ(detail::decode_wait_page(1, bytes), page);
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

TEST(StoredState, TheTwoKindsOfRetryCopyHaveTheirDocumentedNumbers) {
    using Kind = detail::Lineage::Kind;
    const std::string fields{"\x11\0\0\0\0\0\0\0\1s\3\2in\4", 15};
    for (const auto& [number, kind] :
         {std::pair{'\1', Kind::addressed_copy}, std::pair{'\2', Kind::open_copy}}) {
        const detail::Lineage lineage{kind, detail::SubscriptionId{0x11}, "s", 3, {"in", 4}, {}};
        const std::string bytes = number + fields;
        Record record;
        record.extension = bytes;
        EXPECT_EQ(encode(lineage), bytes);
        EXPECT_EQ(detail::lineage_of(record), lineage);
    }
}

}  // namespace
}  // namespace streamfile::testing::runtime
