#include "format/file/page.hpp"

#include "format/bytes/checksum.hpp"
#include "tests/format/file/only_intact.hpp"

namespace streamfile::detail {
namespace {

TEST(Page, GivesBackItsNamesOnlyWhileItIsIntact) {
    PageBuilder builder;
    builder.add("key", "");
    builder.add("key.a", std::nullopt);
    builder.add("key.\xff", "value");
    Buffer out;
    builder.encode(out);
    const PageLink link{{}, static_cast<std::uint32_t>(out.size()), checksum(out.view())};
    const Page page = Page::decode(link, std::string{out.view()}).value();
    EXPECT_EQ(page.value(page.lower_bound("a")), "");
    EXPECT_EQ(page.value(page.lower_bound("key.")), std::nullopt);
    EXPECT_EQ(page.value(page.lower_bound("key.b")), "value");
    EXPECT_EQ(page.lower_bound("l"), 3U);
    expect_only_intact(std::string{out.view()}, [&](const std::string& bytes) {
        return Page::decode(link, bytes).has_value();
    });
}

TEST(Filter, PassesItsNamesAndAboutOneOtherInAHundred) {
    std::vector<std::uint64_t> hashes;
    while (hashes.size() < 100) hashes.push_back(Filter::hash(std::to_string(hashes.size())));
    Buffer bits;
    Filter::encode(hashes, bits);
    const Filter filter{bits.view()};
    for (const std::uint64_t hash : hashes) EXPECT_TRUE(filter.may_contain(hash));
    int passed = 0;
    for (int other = 100; other < 10'100; ++other) {
        passed += filter.may_contain(Filter::hash(std::to_string(other))) ? 1 : 0;
    }
    EXPECT_LT(passed, 200);
}

}  // namespace
}  // namespace streamfile::detail
