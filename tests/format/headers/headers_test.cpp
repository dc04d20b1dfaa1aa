#include <streamfile/headers.hpp>

#include <gmock/gmock.h>

namespace streamfile {
namespace {

using ::testing::ElementsAre;

TEST(Headers, KeepOrderAndSpellingAndAreFoundInAnyCase) {
    const Headers headers{{"Trace", "a"}, {"b", ""}, {"TRACE", "c"}};
    EXPECT_THAT(std::vector(headers.begin(), headers.end()),
                ElementsAre(Header{"Trace", "a"}, Header{"b", ""}, Header{"TRACE", "c"}));
    EXPECT_EQ(headers.find("trace"), "a");
    EXPECT_EQ(headers.find("B"), "");
    EXPECT_EQ(headers.find("c"), std::nullopt);
}

TEST(Headers, SetReplacesEverySpelling) {
    Headers headers{{"Trace", "a"}, {"b", "1"}, {"TRACE", "c"}};
    headers.set("trace", "d");
    EXPECT_EQ(headers, (Headers{{"b", "1"}, {"trace", "d"}}));
}

TEST(Headers, MayBeGivenTheirOwnBytes) {
    const std::string value(100, 'v');
    Headers headers{{"a", value}};
    headers.add("b", headers.find("a").value());
    headers.set("a", headers.find("a").value());
    EXPECT_EQ(headers, (Headers{{"b", value}, {"a", value}}));
}

TEST(Headers, ASparePairOfBracesChangesNothing) {
    const auto count = [](const Headers& headers) { return headers.size(); };
    EXPECT_EQ(count({{{"a", "1"}, {"b", "2"}}}), 2);
}

}  // namespace
}  // namespace streamfile
