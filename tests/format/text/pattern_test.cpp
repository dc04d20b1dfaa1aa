#include "format/text/pattern.hpp"

#include <fnmatch.h>
#include <gtest/gtest.h>
#include <random>

namespace streamfile::detail {
namespace {

TEST(Pattern, MatchesAsTheShellDoes) {
    std::mt19937 random{1};
    const auto any_of = [&](std::string_view characters) {
        std::string text(1 + random() % 6, ' ');
        for (char& character : text) character = characters[random() % characters.size()];
        return text;
    };
    for (int round = 0; round < 20'000; ++round) {
        const std::string pattern = any_of("ab*");
        const std::string key = any_of("ab");
        ASSERT_EQ(Pattern::parse(pattern).value().matches(key),
                  fnmatch(pattern.c_str(), key.c_str(), 0) == 0)
            << pattern << " " << key;
    }
}

TEST(Pattern, HasOnlyTheCharactersOfKeysAndStars) {
    for (const char* bad : {"", "a?", "a b*", "[ab]"}) EXPECT_FALSE(Pattern::parse(bad)) << bad;
}

}  // namespace
}  // namespace streamfile::detail
