#include <streamfile/maintenance.hpp>

#include "tests/support/catalog_fixture.hpp"
#include "tests/support/fork.hpp"

#include <list>

// Tests of values: `get`, `scan`, `set`, `erase` and `require`.
namespace streamfile::testing {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST_P(Engine, ValuesOfAnyBytesAreSetListedInOrderAndErased) {
    Store store = open();
    const Store other = open({.read_only = true});
    const Values values{
        {"\0"s, "zero"}, {"a/1", ""}, {"a/2", "\0\xff"s}, {"a0", "x"}, {"\xff", "y"}};
    for (const auto& [name, value] : values) must(store.set(name, value));
    EXPECT_EQ(values_of(other), values);
    EXPECT_EQ(values_of(other, "a/").size(), 2U);
    EXPECT_EQ(must(other.get("a/1")), "");
    must(store.erase("a/1"));
    EXPECT_EQ(must(other.get("a/1")), std::nullopt);
}

TEST_P(Engine, AFailedRequirementNamesTheValueAndWritesNothing) {
    Store store = open();
    must(store.set("balance", "100"));
    const auto withdraw = [&](std::optional<std::string_view> required) {
        Batch batch;
        batch.add("log", "withdrawn");
        batch.set("balance", "90");
        batch.require("balance", required);
        return store.commit(batch);
    };
    EXPECT_THAT(withdraw("50").error().message,
                AllOf(HasSubstr("value \"balance\""), HasSubstr("\"100\""), HasSubstr("\"50\"")));
    EXPECT_EQ(code_of(withdraw(std::nullopt)), ErrorCode::conflict);
    EXPECT_THAT(read_all(), IsEmpty());
    must(withdraw("100"));
    EXPECT_THAT(read_all(), ElementsAre("log 1 withdrawn"));
    EXPECT_EQ(must(store.get("balance")), "90");
}

TEST_P(Engine, ANameOrValuePastItsLimitFailsTheWholeCommit) {
    Store store = open();
    const std::string name(limits::value_name_bytes, 'n');
    const std::string value(limits::value_bytes, 'v');
    const auto commit = [&](const std::function<void(Batch&)>& change) {
        Batch batch;
        batch.add("k", "x");
        change(batch);
        return code_of(store.commit(batch));
    };
    EXPECT_EQ(commit([&](Batch& batch) { batch.set(name + 'n', ""); }), ErrorCode::limit_exceeded);
    EXPECT_EQ(commit([&](Batch& batch) { batch.set("n", value + 'v'); }),
              ErrorCode::limit_exceeded);
    EXPECT_EQ(commit([&](Batch& batch) { batch.erase(""); }), ErrorCode::invalid_argument);
    EXPECT_EQ(commit([&](Batch& batch) { batch.require("", {}); }), ErrorCode::invalid_argument);
    EXPECT_EQ(commit([&](Batch& batch) { batch.set("n", "", -1s); }), ErrorCode::invalid_argument);
    EXPECT_EQ(code_of(store.get("")), ErrorCode::invalid_argument);
    EXPECT_THAT(read_all(), IsEmpty());

    for (char last = 'a'; last < 'k'; ++last) must(store.set(name.substr(1) + last, value));
    EXPECT_THAT(runs_of(store), ::testing::Not(IsEmpty()));
    EXPECT_TRUE(must(open().get(name.substr(1) + 'a')) == value);
}

TEST_P(Engine, ALifetimeCountsFromTheCommit) {
    Store store = open_paused();
    Batch batch;
    batch.set("lease", "mine", 10s);
    batch.set("long", "x", std::chrono::hours::max());
    pass_time(store, 1min);
    must(store.commit(batch));
    EXPECT_EQ(must(must(store.scan()).next()).value().expires, clock->wall() + 10s);
    pass_time(store, 9s);
    EXPECT_EQ(must(store.get("lease")), "mine");
    pass_time(store, 1s);
    EXPECT_EQ(values_of(store), (Values{{"long", "x"}}));
    batch.require("lease", std::nullopt);
    must(store.commit(batch));
}

TEST_P(Engine, BackupRepairAndCompactionKeepValuesAndTheirLifetimes) {
    tuning = small_catalog;
    Store store = open_paused();
    for (int number = 0; number < 100; ++number) must(store.set(numbered_key(number), "kept"));
    const Values lasting = values_of(store);
    must(store.set("brief", "x", 1min));
    must(backup(store, directory / "backup"));
    must(repair(store, directory / "repair"));
    must(compact(store));
    const auto expect_in_each = [&](const auto& check) {
        for (const char* name : {"test.ss", "backup", "repair"}) {
            path = directory / name;
            check(open_paused());
        }
    };
    expect_in_each([&](const Store& copy) { EXPECT_EQ(values_of(copy).size(), 101U); });
    pass_time(store, 1min);
    expect_in_each([&](const Store& copy) { EXPECT_EQ(values_of(copy), lasting); });
}

TEST_P(Engine, SettingAValueLeavesTheEndOfTheStreamMarked) {
    Store store = open();
    must(store.mark_end_of_stream());
    must(store.set("a", "b"));
    EXPECT_TRUE(detail::Access::handle(store).is_marked_ended());
}

TEST_P(Engine, AHundredProcessesCountWithoutLosingAnIncrement) {
    tuning = small_catalog;
    must(open().set("count", "0"));
    std::list<Fork> processes;
    for (int process = 0; process < 100; ++process) {
        processes.emplace_back([&] {
            Store store = open({.durability = Durability::written, .lock_timeout = 2min});
            for (int done = 0; done < 3;) {
                const std::string count = must(store.get("count")).value();
                Batch batch;
                batch.require("count", count);
                batch.set("count", std::to_string(std::stoi(count) + 1));
                batch.add("taken." + count, "x");
                const auto committed = store.commit(batch);
                if (!committed && code_of(committed) != ErrorCode::conflict) must(committed);
                done += committed ? 1 : 0;
            }
            return true;
        });
    }
    for (Fork& process : processes) EXPECT_TRUE(process.succeeds());
    EXPECT_EQ(must(open().get("count")), "300");
    EXPECT_EQ(keys_of(open()).size(), 300U);
    EXPECT_THAT(damage(), IsEmpty());
}

TEST_P(Engine, WhatNeedsFormatTwoNamesTheUpgradeAndWorksAfterIt) {
    tuning.format = detail::Format::one;
    Store store = open();
    must(store.append({.key = "k", .payload = "a", .expected_last = 0}));
    const NewRecord idempotent{.key = "k", .payload = "b", .idempotency_key = "once"};
    for (const Error& error : {store.set("a", "b").error(), store.append(idempotent).error(),
                               remove_key(store, "k").error()}) {
        EXPECT_THAT(error.message, HasSubstr("ssctl upgrade"));
    }
    EXPECT_EQ(must(store.get("a")), std::nullopt);
    Store other = open();
    must(upgrade(other));
    must(store.set("a", "b"));
    EXPECT_EQ(must(store.append(idempotent)).sequence, 2U);
}

}  // namespace
}  // namespace streamfile::testing
