#include <streamfile/maintenance.hpp>

#include "tests/support/engine_fixture.hpp"

// Tests of how background failures are reported: in log lines and by `Store::health`.
namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::MatchesRegex;
using Call = TappedDisk::Call;

TEST(StoreOptions, CanBeAConstantAndACopyKeepsItsLog) {
    static constexpr StoreOptions constant{.must_exist = true};
    KeptLog log;
    StoreOptions copy = constant;
    EXPECT_FALSE(copy.log.get());
    copy = StoreOptions{.log = log.sink()};
    StoreOptions{copy}.log.get()({LogLevel::info, {}, {}, "hello"});
    EXPECT_THAT(log.lines(), ElementsAre("info: hello"));
}

TEST_P(Engine, RetentionThatFailsInTheBackgroundIsLoggedOnceAndTriedAgain) {
    KeptLog log;
    Store store = open_paused({.log = log.sink()});
    must(set_retention(store, {.max_age = 1min}));
    must(store.append("k", "a"));
    pass_time(store, 10s);
    must(store.health());

    disk->fail(Call::write, EIO);
    pass_time(store, 2min);
    EXPECT_EQ(code_of(store.health()), ErrorCode::io);
    EXPECT_THAT(log.lines(),
                ElementsAre(MatchesRegex("error: retention of .*test.ss has failed: .+")));

    disk->fail(Call::write, 0);
    pass_time(store, 5s);
    must(store.health());
    EXPECT_THAT(read_all(), IsEmpty());
    EXPECT_THAT(log.lines(), ElementsAre(HasSubstr("has failed"),
                                         MatchesRegex("info: retention of .* no longer fails")));
}

TEST_P(Engine, CompactionThatFailsInTheBackgroundIsLoggedUntilOneWorks) {
    KeptLog log;
    disk->ignores_punches = true;
    Store store = open_paused({.log = log.sink()});
    must(set_retention(store, {.consumed = true}));
    std::filesystem::create_hard_link(path, directory / "twin.ss");
    append_noise(store, "k", 24, detail::mib);
    pin(store, "k", "reader", 25);
    pass_time(store, 5s);
    EXPECT_EQ(code_of(store.health()), ErrorCode::conflict);
    EXPECT_THAT(log.lines(), ElementsAre(MatchesRegex("error: compaction of .*hard links.*")));

    std::filesystem::remove(directory / "twin.ss");
    must(compact(store));
    must(store.health());
}

TEST_P(Engine, ASyncThatFailsInTheBackgroundIsLoggedToASinkThatMayUseTheStore) {
    std::optional<Store> store;
    std::atomic<bool> has_logged{false};
    const auto sink = [&](const LogEvent& event) {
        if (has_logged) return;
        EXPECT_THAT(event.message, HasSubstr("syncing of"));
        EXPECT_EQ(code_of(store->health()), ErrorCode::io);
        EXPECT_EQ(code_of(store->append("log", event.message)), ErrorCode::io);
        has_logged = true;
    };
    store = open({.durability = Durability::written, .log = sink});
    disk->fail(Call::sync, EIO);
    must(store->append("k", "a"));
    eventually([&] { return has_logged.load(); });
    EXPECT_EQ(code_of(store->close()), ErrorCode::outcome_unknown);
}

TEST_P(Engine, AFailureThatOnlyTheDestructorMeetsIsLogged) {
    KeptLog log;
    {
        Store store = open_paused({.durability = Durability::written, .log = log.sink()});
        must(store.append("k", "a"));
        disk->fail(Call::sync, EIO);
    }
    EXPECT_THAT(log.lines(), Contains(MatchesRegex("error: closing .*test.ss has failed: .+")));
}

}  // namespace
}  // namespace streamfile::testing
