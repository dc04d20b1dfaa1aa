// Tests that go wrong in every way, for runner_test.cpp to give to the runner.

#include <gtest/gtest.h>
#include <unistd.h>
#include <csignal>
#include <cstdlib>

namespace {

/// Leaves behind a process that ignores SIGTERM, in a session of its own. Writes its process id to
/// the file `$ORPHAN`.
void leave_orphan() {
    ASSERT_EQ(std::system(R"(setsid sh -c 'trap "" TERM; sleep 600 & echo $! >"$ORPHAN"')"), 0);
}

[[noreturn]] void hang() {
    EXPECT_NE(std::signal(SIGTERM, SIG_IGN), SIG_ERR);
    while (true) ::pause();
}

TEST(Orphan, ThenHangs) {
    leave_orphan();
    hang();
}

TEST(Orphan, ThenPasses) {
    leave_orphan();
}

TEST(Ending, Fails) {
    FAIL() << "the reason for the failure";
}

TEST(Ending, IsKilled) {
    ASSERT_EQ(std::raise(SIGKILL), 0);
}

TEST(Ending, Exits) {
    std::_Exit(0);
}

TEST(Ending, Skips) {
    GTEST_SKIP() << "the reason for the skip";
}

TEST(Ending, Passes) {
    SUCCEED();
}

class Deadlock : public ::testing::TestWithParam<int> {};

TEST_P(Deadlock, Hangs) {
    hang();
}

INSTANTIATE_TEST_SUITE_P(Every, Deadlock, ::testing::Range(0, 6));

}  // namespace
