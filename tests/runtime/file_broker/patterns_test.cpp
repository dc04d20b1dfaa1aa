#include <streamfile/maintenance.hpp>
#include <streamfile/operations.hpp>
#include <streamfile/overview.hpp>

#include "engine/store/handle.hpp"
#include "format/file/entry.hpp"
#include "tests/support/runtime_fixture.hpp"
#include "tests/support/tapped_disk.hpp"

#include <fmt/format.h>

namespace streamfile::testing::runtime {
namespace {

using ::testing::UnorderedElementsAre;

class Patterns : public FileTest {
protected:
    /// Runs the subscription `app.k.*` until it is idle, and returns the payloads that it got.
    Lines catch_up(Position start = Position::beginning()) {
        Journal got;
        must(run_until_idle([&](FileBroker& file) {
            const auto handler = [&](const Record& record) {
                got.add(record.payload);
                return ack();
            };
            file.subscribe("k.*", handler).start_at(start);
        }));
        return got.lines();
    }

    /// Appends one record to each of `count` keys.
    void append_to_keys(std::size_t count, std::string_view payload) {
        Batch batch;
        for (std::size_t index = 0; index < count; ++index)
            batch.add(fmt::format("k.{}", index), payload);
        must(store.commit(batch));
    }

    [[nodiscard]] std::uint64_t records() const { return must(summary(store)).records; }

    Store store = must(Store::open(path));
};
using APattern = PausedTest;

TEST_F(Patterns, GoOnInEachKeyAndTakeInLaterOnes) {
    append("k.b", {"b1"});
    append("k", {"no"});
    append("k.a", {"a1"});
    append("k.b", {"b2"});
    EXPECT_THAT(catch_up(), ElementsAre("b1", "a1", "b2"));
    append("k.a", {"a2"});
    append("k.c", {"c1"});
    EXPECT_EQ(stored_subscription().key, "k.*");
    EXPECT_EQ(stored_subscription().lag, 2);
    EXPECT_EQ(stored_subscription().settled, 3);
    must(compact(store));
    EXPECT_EQ(stored_subscription().lag, 2);
    EXPECT_THAT(catch_up(), ElementsAre("a2", "c1"));
    EXPECT_THAT(catch_up(), IsEmpty());
}

TEST_F(Patterns, FollowOtherWritersThroughACompaction) {
    App app = make_app();
    app.broker(FileBroker{path}).subscribe("k.*.done", note());
    must(app.start());
    for (std::size_t count = 1; count <= 30; ++count) {
        must(store.append(fmt::format("k.{}.begun", count), "no"));
        must(store.append(fmt::format("k.{}.done", count % 7), std::to_string(count)));
        if (count % 10 == 5) must(compact(store));
        if (count % 3 == 0) seen.wait_for(count);
    }
    EXPECT_EQ(sorted(seen.lines()), sorted(numbers(30)));
}

TEST_F(Patterns, StartInEachKeyWhereTheyAreTold) {
    const Timestamp noon = std::chrono::sys_days{std::chrono::year{2020} / 1 / 1} + 12h;
    const std::vector<std::pair<Position, Lines>> cases{{Position::end(), {}},
                                                        {Position::last(1), {"a2", "b1"}},
                                                        {Position::sequence(2), {"a2"}},
                                                        {Position::time(noon), {"a2"}}};
    for (const auto& [start, expected] : cases) {
        path = directory / std::to_string(static_cast<int>(start.kind()));
        store = must(Store::open(path));
        must(store.append({.key = "k.a", .payload = "a1", .timestamp = noon - 1s}));
        must(store.append({.key = "k.a", .payload = "a2", .timestamp = noon}));
        must(store.append({.key = "k.b", .payload = "b1", .timestamp = noon - 1s}));
        EXPECT_EQ(catch_up(start), expected);
        append("k.b", {"b2"});
        append("k.c", {"c1", "c2"});
        EXPECT_THAT(catch_up(), ElementsAre("b2", "c1", "c2"));
    }
}

TEST_F(Patterns, WorkWithRedriveSeekAndUnsubscribe) {
    append("k.a", {"bad", "a2"});
    append("k.b", {"waits"});
    const auto run_with = [&](bool is_fixed) {
        App app = make_app();
        const auto handler = [&](const Record& record) {
            if (record.payload == "waits") return retry_after(1h).because("later");
            return record.payload == "bad" && !is_fixed ? retry() : note()(record);
        };
        app.broker(FileBroker{path})
            .subscribe("k.*", handler)
            .max_attempts(2)
            .dead_letter("k.dead");
        must(app.start());
        eventually([&] { return stored_subscription().lag == 0 && app.stats().at(0).lag == 0; });
        EXPECT_EQ(app.stats().at(0).waiting_retries, 1);
    };
    run_with(false);
    EXPECT_THAT(stored("k.dead"), ElementsAre("bad"));
    EXPECT_THAT(must(redrive(store, "k.dead")).sent,
                ElementsAre(Redriven::Route{"k.a", "app.k.*", 1}));
    run_with(true);
    EXPECT_THAT(seen.lines(), ElementsAre("a2", "bad"));

    const Moved moved = must(seek(store, "app.k.*", Position::beginning()));
    EXPECT_EQ(moved.keys, 2);
    EXPECT_EQ(moved.cancelled_retries, 1);
    run_with(true);
    EXPECT_THAT(seen.lines(), ElementsAre("a2", "bad", "bad", "a2")) << "and no copy again";

    append("k.c", {"c1"});
    const Unsubscribed gone = must(unsubscribe(store, "app.k.*"));
    EXPECT_EQ(gone.lag, 1);
    EXPECT_EQ(gone.cancelled_retries, 1);
    for (const char* space :
         {"ssub/", "skey/", "ssettled/", "swait", "sdue/", "serror/", "g", "q"}) {
        EXPECT_FALSE(must(detail::Access::handle(store).has_entries(space))) << space;
    }
}

TEST_F(Patterns, OverManyKeysAreMovedAndRemovedInStepsThatSkipNothing) {
    constexpr std::size_t keys = 20'000;
    append_to_keys(keys, "x");
    ASSERT_THAT(catch_up(), SizeIs(keys));
    const auto cut_short = [&](const std::function<bool(Store&)>& change) {
        detail::Handle& handle = detail::Access::handle(store);
        const auto first_pin = [&] {
            must(handle.refresh());
            return must(handle.entry(detail::pattern_pin_name("app.k.*", "k.0")));
        };
        const auto disk = std::make_shared<TappedDisk>();
        disk->before_change = [&, before = first_pin()](std::string_view) {
            if (first_pin() != before) disk->fail(TappedDisk::Call::write, EIO);
        };
        Store failing = must(detail::Handle::open(path, {.io_path = IoPath::plain},
                                                  {.disk = disk, .threads = false}));
        EXPECT_FALSE(change(failing));
    };
    const auto expect_a_part_again = [&] {
        const std::uint64_t lag = stored_subscription().lag;
        EXPECT_GT(lag, 0);
        EXPECT_LT(lag, keys);
        EXPECT_THAT(catch_up(), SizeIs(lag));
    };
    cut_short([](Store& own) { return seek(own, "app.k.*", Position::beginning()).has_value(); });
    expect_a_part_again();
    cut_short([](Store& own) { return unsubscribe(own, "app.k.*").has_value(); });
    expect_a_part_again();

    EXPECT_EQ(must(seek(store, "app.k.*", Position::beginning())).keys, keys);
    EXPECT_EQ(must(unsubscribe(store, "app.k.*")).lag, keys);
    EXPECT_FALSE(must(detail::Access::handle(store).has_entries("q")));
}

TEST_F(Patterns, DoNotLeaveOutAKeyThatHasWorkLeft) {
    append("k.a", {"waits"});
    append("k.b", {"done"});
    const auto start_with = [&](const std::string& dead_letter_key) {
        App app = make_app();
        const auto handler = [](const Record& record) {
            return record.payload == "waits" ? retry_after(1h) : ack();
        };
        app.broker(FileBroker{path})
            .subscribe("k.*", handler)
            .max_attempts(2)
            .dead_letter(dead_letter_key);
        const Result<void> started = app.start();
        if (started) eventually([&] { return stored_subscription().lag == 0; });
        return started;
    };
    must(start_with("dead"));
    EXPECT_THAT(error_of(start_with("k.a")).message, HasSubstr("waiting retries in key k.a"));
    append("k.c", {"unseen"});
    EXPECT_THAT(error_of(start_with("k.c")).message, HasSubstr("in key k.c"));
    must(start_with("k.b"));
}

TEST_F(Patterns, HoldRetentionAndPurgesBackAlsoInKeysThatTheyHaveNotSeen) {
    append("k.a", {"a1"});
    catch_up();
    append("k.a", {"a2"});
    append("k.new", {"new"});
    must(set_retention(store, {.consumed = true}));
    EXPECT_EQ(records(), 2);
    EXPECT_THAT(error_of(purge(store, "k.n*")).message, HasSubstr("app.k.*"));
    EXPECT_EQ(must(overview(store)).policies.at(0).held_back_by, "app.k.*");
    EXPECT_THAT(catch_up(), ElementsAre("a2", "new"));
    must(apply_retention(store));
    EXPECT_EQ(records(), 0);
}

TEST_F(Patterns, LetRetentionFreeWhatTheyHaveSettledInManyKeys) {
    constexpr std::size_t keys = 10'000;
    append_to_keys(keys, "before the policy");
    EXPECT_THAT(catch_up(), SizeIs(keys));
    for (const Retention policy :
         {Retention{.consumed = true}, Retention{.max_age = 1ms}, Retention{.max_bytes = 1000}}) {
        must(set_retention(store, Retention{}));
        append_to_keys(keys, "unread");
        must(set_retention(store, policy));
        eventually([&] { return apply_retention(store) && records() == keys; });
        EXPECT_THAT(catch_up(), SizeIs(keys));
        must(apply_retention(store));
        EXPECT_LE(records(), policy.max_bytes ? 15 : 0);
    }
}

TEST_F(Patterns, ReportWhatWasDiscardedOrDamaged) {
    catch_up();
    append("k.a", {"purged"});
    catch_up();
    for (const char* payload : {"discarded", "before", "ruined", "after"}) append("k.a", {payload});
    must(purge(store, "k.a", {.before = Position::sequence(3), .discard_unread = true}));
    must(store.close());
    std::string bytes = read_file(path);
    bytes.at(bytes.find("ruined")) ^= 1;
    write_file(path, bytes);

    const auto subscribe = [&](FileBroker& file) { file.subscribe("k.*", note()); };
    EXPECT_EQ(error_of(run_until_idle(subscribe)).code, ErrorCode::damaged);
    EXPECT_THAT(log.text(), HasSubstr("retention has freed"));
    must(run_until_idle([&](FileBroker& file) { file.subscribe("k.*", note()).skip_damage(); }));
    EXPECT_THAT(seen.lines(), ElementsAre("before", "after"));
}

TEST_F(Patterns, NeedFormatTwoAsRetriesInOrderDo) {
    path = directory / "old.ss";
    detail::Environment old;
    old.tuning.format = detail::Format::one;
    store = must(detail::Handle::open(path, {}, old));
    const auto in_order = [&](FileBroker& file) { file.subscribe("in", note()).retry_in_order(); };
    EXPECT_THAT(error_of(run_until_idle(in_order)).message, HasSubstr("ssctl upgrade"));
    EXPECT_THAT(
        error_of(run_until_idle([&](FileBroker& file) { file.subscribe("k.*", note()); })).message,
        HasSubstr("ssctl upgrade"));
    must(upgrade(store));
    EXPECT_TRUE(run_until_idle(in_order));
}

TEST_F(APattern, SeeksInTheKeyOfTheMessageAndKeepsValuesExact) {
    file.subscribe("k.*", [&](const Record& record, Context& context) {
        context.set("seen", context.get("seen").value().value_or("") + std::string{record.payload});
        if (record.payload == "a") context.seek(Position::sequence(3));
        return ack();
    });
    test = must(TestApp::start(
        app, {.records = {{"k.1", "a"}, {"k.1", "b"}, {"k.1", "c"}, {"k.2", "x"}, {"k.2", "y"}}}));
    EXPECT_EQ(must(must(test->store()).get("seen")), "acxy");
    EXPECT_EQ(stats().lag, 0);
}

TEST_F(APattern, NeverReadsItsOwnRetryKey) {
    file.subscribe("k.*", [](const Record&) { return retry_after(1s); }).out_retry("k.again");
    publish("k.1", {"a"});
    advance(1min);
    EXPECT_THAT(published("k.again"), ElementsAre("a"));
    EXPECT_EQ(stats().handler_calls, 1);
    EXPECT_EQ(stats().lag, 0);
}

TEST_F(APattern, CanBeReplayed) {
    const auto handler = [&](const Record& record, Context& context) {
        context.publish("k.3", "echo");
        return note()(record);
    };
    file.subscribe("k.*", handler).replay();
    test = must(
        TestApp::start(app, {.records = {{"k.2", "b"}, {"k.1", "a"}, {"k.3", "c"}, {"l", "no"}}}));
    EXPECT_THAT(seen.lines(), UnorderedElementsAre("a", "b", "c"));
    EXPECT_EQ(stats().state, SubscriptionState::ended);
}

}  // namespace
}  // namespace streamfile::testing::runtime
