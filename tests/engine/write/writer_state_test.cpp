#include "engine/write/writer_state.hpp"

#include <gtest/gtest.h>
#include <array>
#include <set>

namespace streamfile::detail {
namespace {

constexpr std::size_t state_count = static_cast<std::size_t>(WriterState::closed) + 1;
constexpr std::size_t event_count = static_cast<std::size_t>(WriterEvent::close) + 1;

/// Calls `visit` with each state, each event, and the state that they lead to if there is one.
template <class Visit>
void for_each_transition(const Visit& visit) {
    for (std::size_t row = 0; row < state_count; ++row) {
        for (std::size_t column = 0; column < event_count; ++column) {
            const auto state = static_cast<WriterState>(row);
            const auto event = static_cast<WriterEvent>(column);
            SCOPED_TRACE(::testing::Message() << "state " << row << ", event " << column);
            visit(state, event, next_state(state, event));
        }
    }
}

std::set<WriterState> reachable_from(WriterState start) {
    std::set<WriterState> reached{start};
    for (std::size_t round = 0; round < state_count; ++round) {
        for_each_transition([&](WriterState state, WriterEvent, std::optional<WriterState> next) {
            if (next && reached.contains(state)) reached.insert(*next);
        });
    }
    return reached;
}

TEST(WriterState, FollowsTheTableForEveryStateAndEvent) {
    using enum WriterState;
    constexpr std::nullopt_t no = std::nullopt;
    // clang-format off
    const std::optional<WriterState> table[state_count][event_count] = {
    //                start     lock     lock      start      start      start      must       step
    //                locking   taken    failed    writing    exclusive  bypass     yield      down      release   close
    /* unlocked  */  {locking,  no,      no,       no,        no,        no,        no,        no,       no,       closed},
    /* locking   */  {no,       holding, unlocked, no,        no,        no,        no,        no,       no,       no},
    /* holding   */  {no,       no,      no,       writing,   exclusive, bypassing, yielding,  no,       no,       no},
    /* writing   */  {no,       no,      no,       no,        no,        no,        finishing, holding,  unlocked, no},
    /* yielding  */  {no,       no,      no,       finishing, no,        no,        no,        no,       no,       no},
    /* finishing */  {no,       no,      no,       no,        no,        no,        finishing, yielding, unlocked, no},
    /* exclusive */  {no,       no,      no,       no,        no,        no,        no,        no,       unlocked, no},
    /* bypassing */  {no,       no,      no,       no,        no,        no,        no,        holding,  unlocked, no},
    /* closed    */  {no,       no,      no,       no,        no,        no,        no,        no,       no,       no},
    };
    // clang-format on
    for_each_transition([&](WriterState state, WriterEvent event, std::optional<WriterState> next) {
        EXPECT_EQ(next, table[static_cast<std::size_t>(state)][static_cast<std::size_t>(event)]);
    });
}

TEST(WriterState, HasOneLeaderAtATimeAndOnlyThatOneLocksOrUnlocks) {
    for_each_transition([](WriterState state, WriterEvent event, std::optional<WriterState> next) {
        using enum WriterEvent;
        if (!next) return;
        const bool starts_leading = event == start_locking || event == start_writing ||
                                    event == start_exclusive || event == start_bypass;
        EXPECT_EQ(!has_leader(state) && has_leader(*next), starts_leading);
        EXPECT_EQ(!has_write_lock(state) && has_write_lock(*next), event == lock_taken);
        EXPECT_EQ(has_write_lock(state) && !has_write_lock(*next), event == release);
        EXPECT_TRUE(has_write_lock(state) == has_write_lock(*next) || has_leader(state));
    });
}

TEST(WriterState, TakesCommitsOnlyWithTheLockAndNeverAgainOnceItHasYieldedThatLock) {
    for_each_transition([](WriterState state, WriterEvent event, std::optional<WriterState> next) {
        if (!next || !takes_commits(*next)) return;
        EXPECT_TRUE(has_write_lock(*next));
        EXPECT_NE(event, WriterEvent::must_yield);
        EXPECT_TRUE(takes_commits(state) || state == WriterState::bypassing ||
                    event == WriterEvent::lock_taken);
    });
}

TEST(WriterState, CanReachEveryStateUntilItIsClosed) {
    for (std::size_t row = 0; row < state_count; ++row) {
        const auto state = static_cast<WriterState>(row);
        EXPECT_EQ(reachable_from(state).size(), state == WriterState::closed ? 1 : state_count);
    }
}

}  // namespace
}  // namespace streamfile::detail
