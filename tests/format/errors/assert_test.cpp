#include "format/errors/assert.hpp"

#include "tests/support/process.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <csignal>

namespace streamfile::testing {
namespace {

TEST(Assertions, AbortWithTheFileTheLineAndTheCondition) {
    if (!detail::assertions_enabled) GTEST_SKIP() << "this build has no assertions";
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    const int line = __LINE__ + 3;
    const auto check = [](int count) {
        ::prctl(PR_SET_DUMPABLE, 0);  // The abort should leave no core file.
        SF_ASSERT(count == 2);
    };
    EXPECT_EXIT(check(1), ::testing::KilledBySignal(SIGABRT),
                fmt::format("assert_test.cpp:{}: assertion failed: count == 2\n", line));
}

TEST(Assertions, ThatHoldAreEvaluatedOnce) {
    int evaluations = 0;
    const auto count_and_hold = [&] { return ++evaluations > 0; };
    SF_ASSERT(count_and_hold());
    EXPECT_EQ(evaluations, detail::assertions_enabled ? 1 : 0);
}

TEST(Assertions, AreNotEvaluatedInAReleaseBuild) {
    const Finished finished = run({built("tests/programs/without-assertions")});
    EXPECT_EQ(finished.status, 0);
    EXPECT_EQ(finished.err, "");
}

}  // namespace
}  // namespace streamfile::testing
